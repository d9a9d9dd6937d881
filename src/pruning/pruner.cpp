#include "pruning/pruner.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "pruning/totals_file.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/error.hpp"
#include "trace/parallel.hpp"

namespace tracewick::pruning {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// Files are pruned in batches of this fraction of the limit, so that the totals are rarely
/// rewritten.
constexpr std::uint64_t kBatchDivisor = 8;
/// The folder may pass its limit by this fraction while files wait to be read.
constexpr std::uint64_t kSlackDivisor = 4;
/// While the job runs, there is one reading thread for this many cores, and at least one.
constexpr unsigned kCoresPerReader = 8;

/// A non-blocking file lock. Of a host's pruners, only its holder may change the folder.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& path)
      : descriptor_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
    if (descriptor_ >= 0 && flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
    const int error = errno;
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
    if (error != EWOULDBLOCK) throw std::system_error(error, std::generic_category(), path);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (is_ours()) close(descriptor_);
  }

  [[nodiscard]] bool is_ours() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

/// The first of `helpers` that together take `bytes`, or all of them.
std::vector<Helper> first_bytes(std::vector<Helper> helpers, std::uint64_t bytes) {
  std::size_t count = 0;
  for (std::uint64_t sum = 0; count < helpers.size() && sum < bytes; ++count) {
    sum += helpers[count].bytes;
  }
  helpers.resize(count);
  return helpers;
}

Remains remains_of(const Helper& helper, Clock::time_point deadline) try {
  if (Clock::now() >= deadline) return without_totals(helper.path);
  Remains remains = read_totals(helper.path);
  remains.losses.add("processes_retired");
  return remains;
} catch (const trace::FileError&) {
  return without_totals(helper.path);
}

Remains remains_of_all(std::span<const Helper> helpers, unsigned threads,
                       Clock::time_point deadline) {
  std::mutex mutex;
  Remains all;
  trace::parallel_for(helpers.size(), threads, [&](std::size_t index) {
    const Remains one = remains_of(helpers[index], deadline);
    const std::scoped_lock lock(mutex);
    all.merge(one);
  });
  return all;
}

bool is_lack_of_space(const std::system_error& error) {
  return error.code().value() == ENOSPC || error.code().value() == EDQUOT;
}

}  // namespace

Pruner::Pruner(const fs::path& folder, std::uint64_t limit, double interval_seconds)
    : folder_(folder),
      name_("retired-" + std::string(format::own_identity().boot_id.view())),
      limit_(limit),
      interval_(interval_seconds),
      inventory_(folder) {}

bool Pruner::prune_some() {
  inventory_.refresh();
  if (inventory_.ended_bytes() <= limit_) return false;
  const FolderLock folder_lock(folder_ / ("." + name_ + ".lock"));
  if (!folder_lock.is_ours()) return false;
  inventory_.refresh();  // Another pruner may have just held the lock.
  if (inventory_.ended_bytes() <= limit_) return false;

  const unsigned threads = std::max(1U, trace::available_threads() / kCoresPerReader);
  const std::uint64_t excess = inventory_.ended_bytes() - limit_;
  const std::uint64_t batch = limit_ / kBatchDivisor;
  // With a backlog, take enough for one file per thread. The largest are a quarter of the limit.
  const std::uint64_t backlog = std::min(excess, (threads - 1) * (limit_ / kSlackDivisor));
  const std::vector<Helper> helpers =
      first_bytes(inventory_.ended_helpers(), std::max<std::uint64_t>(1, batch + backlog));
  std::future<Remains> reading = std::async(std::launch::async, [&] {
    return remains_of_all(helpers, threads, Clock::time_point::max());
  });
  drop_if_behind(helpers);
  while (reading.wait_for(interval_) != std::future_status::ready) {
    inventory_.refresh();
    drop_if_behind(helpers);
  }
  replace(helpers, reading.get());
  return true;
}

void Pruner::prune_all(double seconds) {
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                           std::chrono::duration<double>(seconds));
  for (inventory_.refresh(); inventory_.ended_bytes() > limit_; inventory_.refresh()) {
    if (const FolderLock folder_lock(folder_ / ("." + name_ + ".lock")); folder_lock.is_ours()) {
      inventory_.refresh();
      if (inventory_.ended_bytes() <= limit_) return;
      const std::vector<Helper> helpers =
          first_bytes(inventory_.ended_helpers(), inventory_.ended_bytes() - limit_);
      replace(helpers, remains_of_all(helpers, trace::available_threads(), deadline));
      return;
    }
    if (Clock::now() >= deadline) return;  // The lock's holder will do the rest.
    std::this_thread::sleep_for(interval_);
  }
}

/// Deletes files unread if the folder has outgrown its allowance. That includes the peak size of
/// the running processes: helpers that end together, as after an epoch, take no more space than
/// before, so there is time to read them until their successors need the space.
void Pruner::drop_if_behind(std::span<const Helper> being_read) {
  const std::uint64_t most = inventory_.peak_running_bytes() + limit_ + (limit_ / kSlackDivisor);
  const std::uint64_t bytes = inventory_.running_bytes() + inventory_.ended_bytes();
  if (bytes <= most) return;
  std::vector<Helper> helpers = inventory_.ended_helpers();
  std::erase_if(helpers, [&](const Helper& helper) {
    return std::ranges::find(being_read, helper.path, &Helper::path) != being_read.end();
  });
  helpers = first_bytes(std::move(helpers), bytes - most);
  if (!helpers.empty()) replace(helpers, remains_of_all(helpers, 1, Clock::time_point::min()));
}

void Pruner::replace(std::span<const Helper> helpers, Remains remains) {
  const auto like = readers::wick::ProcessFile(helpers.front().path).header();
  if (!like) throw trace::FileError(helpers.front().path, "it has changed", "Leave it in place");
  const std::uint64_t dropped = remains.losses.count("processes_dropped");
  const fs::path totals = folder_ / (name_ + std::string(format::kFileSuffix));
  if (fs::exists(totals)) remains.merge(read_totals(totals));

  // Readers skip hidden names. Renaming is quick, so a reader hardly ever sees both the helpers'
  // files and their totals, or neither.
  const fs::path scratch = folder_ / ("." + name_);
  const auto write = [&] {
    fs::remove_all(scratch);
    fs::create_directory(scratch);
    write_totals_file(scratch / "totals", remains, *like);
  };
  try {
    write();
    for (const Helper& helper : helpers) fs::rename(helper.path, scratch / helper.path.filename());
  } catch (const std::system_error& error) {
    if (!is_lack_of_space(error)) throw;
    for (const Helper& helper : helpers) fs::remove(helper.path);
    write();
  }
  fs::rename(scratch / "totals", totals);
  dropped_ += dropped;
  fs::remove_all(scratch);
}

}  // namespace tracewick::pruning
