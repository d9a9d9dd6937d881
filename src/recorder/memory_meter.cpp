#include "recorder/memory_meter.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

#include "recorder/cgroups.hpp"
#include "recorder/clock.hpp"
#include "recorder/kernel_file.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kBytesInKiB = 1024;
/// The period starts short and grows by this much per sample, so that a short job gets enough.
constexpr std::chrono::nanoseconds kPeriodGrowth = 25ms;
constexpr std::chrono::nanoseconds kLongestMemoryPeriod = 1s;
/// Adding up a process's pages takes milliseconds a gigabyte, so it gets this share of the time.
constexpr int kWorkersTimeOneIn = 200;
constexpr std::int64_t kSamplesForLimit = 32;
/// Version 1 of cgroups spells "no limit" as a huge number.
constexpr std::int64_t kNoLimit = std::int64_t{1} << 60U;

/// The number on the line that begins with `key`.
std::optional<std::int64_t> value_of(std::string_view text, const std::string& key) {
  const std::size_t at = text.starts_with(key) ? 0 : text.find("\n" + key);
  if (at == std::string_view::npos) return std::nullopt;
  return number_in(text.substr(std::min(text.size(), text.find_first_of("0123456789", at))));
}

std::vector<std::string> children_of(const std::string& pid, const std::string& tid) {
  KernelFile file("/proc/" + pid + "/task/" + tid + "/children");
  const std::string_view text = file.read();
  std::vector<std::string> children;
  while (const auto child = number_in(text, children.size()))
    children.push_back(std::to_string(*child));
  return children;
}

/// Returns the children and grandchildren of the loop's thread, and "self". Empty without children.
std::vector<std::string> family_of(std::uint32_t loop_tid) {
  std::vector<std::string> processes = children_of("self", std::to_string(loop_tid));
  if (processes.empty()) return {};
  // A fork server stands between the loop and its workers.
  for (const std::string& child : std::vector(processes))
    std::ranges::move(children_of(child, child), std::back_inserter(processes));
  processes.emplace_back("self");
  return processes;
}

/// The process's proportional share (PSS) of anonymous memory.
std::int64_t proportional_bytes(const std::string& pid) {
  return kBytesInKiB *
         value_of(KernelFile("/proc/" + pid + "/smaps_rollup").read(), "Pss_Anon:").value_or(0);
}

/// Quicker than `proportional_bytes`, but counts each shared page in full.
std::int64_t anonymous_bytes(const std::string& pid) {
  KernelFile file("/proc/" + pid + "/statm");
  const std::string_view pages = file.read();
  return sysconf(_SC_PAGESIZE) *
         (number_in(pages, 1).value_or(0) - number_in(pages, 2).value_or(0));
}

std::int64_t sum_over(const std::vector<std::string>& processes,
                      std::int64_t (*bytes_of)(const std::string&)) {
  return std::transform_reduce(processes.begin(), processes.end(), std::int64_t{0}, std::plus(),
                               bytes_of);
}

}  // namespace

std::uint64_t count_oom_kills() {
  return value_of(KernelFile("/proc/vmstat").read(), "oom_kill ").value_or(-1) + 1;
}

void MemoryMeter::note_oom_kills() {
  const std::uint64_t count = count_oom_kills();
  const std::uint64_t before = __atomic_exchange_n(&header_.oom_kills, count, __ATOMIC_RELAXED);
  if (before != 0 && count > before) last_oom_kill_ = Clock::now();
}

bool MemoryMeter::has_just_seen_oom_kill() {
  note_oom_kills();
  constexpr std::chrono::seconds kAgeOfARecentKill = 10s;
  return last_oom_kill_.load() != Clock::time_point() &&
         Clock::now() - last_oom_kill_.load() < kAgeOfARecentKill;
}

void MemoryMeter::find_limit() {
  limit_ = 0;
  for (const std::string& folder : own_cgroups("memory")) {
    for (const char* const name : {"/memory.max", "/memory.limit_in_bytes"}) {
      const std::int64_t limit = number_in(KernelFile(folder + name).read()).value_or(kNoLimit);
      if (limit >= (limit_ == 0 ? kNoLimit : limit_)) continue;
      limit_ = limit;
      limited_cgroup_ = folder;
    }
  }
}

std::int64_t MemoryMeter::free_bytes() const {
  const auto available = value_of(KernelFile("/proc/meminfo").read(), "MemAvailable:");
  std::int64_t bytes = available ? *available * kBytesInKiB : kNoLimit;
  if (limit_ != 0) {
    // The page cache also counts towards the limit, but is left out because it can be reclaimed.
    KernelFile file(limited_cgroup_ + "/memory.stat");
    const std::string_view text = file.read();
    const auto either = [text](const char* one, const char* other) {
      return value_of(text, one).value_or(value_of(text, other).value_or(0));
    };
    bytes =
        std::min(bytes, limit_ - either("total_rss ", "anon ") - either("total_shmem ", "shmem "));
  }
  return bytes == kNoLimit ? 0 : std::max<std::int64_t>(1, bytes);
}

std::optional<std::int64_t> MemoryMeter::bytes_with_workers(std::uint32_t loop_tid,
                                                            Clock::time_point now) {
  std::vector<std::string> family = family_of(loop_tid);
  if (family.empty()) return std::nullopt;
  const std::int64_t anonymous = sum_over(family, anonymous_bytes);
  if (now >= next_count_of_pages_) {
    const std::chrono::nanoseconds before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const std::int64_t proportional = sum_over(family, proportional_bytes);
    next_count_of_pages_ =
        now + (kWorkersTimeOneIn * (read_clock(CLOCK_THREAD_CPUTIME_ID) - before));
    counted_twice_ = anonymous - proportional;
    counted_family_ = proportional == 0 ? std::vector<std::string>() : family;
  }
  return family == counted_family_ ? std::optional(anonymous - counted_twice_) : std::nullopt;
}

/// On a tmpfs, the trace is shared memory too.
void MemoryMeter::note_shared_memory(std::int64_t of_trace) {
  const std::int64_t bytes =
      (kBytesInKiB * value_of(KernelFile("/proc/self/status").read(), "RssShmem:").value_or(0)) -
      of_trace;
  if (!first_shared_) first_shared_ = bytes;
  header_.shared_growth_bytes = std::max(header_.shared_growth_bytes, bytes - *first_shared_);
}

void MemoryMeter::note_page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const std::chrono::nanoseconds kernel = std::chrono::seconds(usage.ru_stime.tv_sec) +
                                          std::chrono::microseconds(usage.ru_stime.tv_usec);
  const Faults now{kernel.count(), usage.ru_minflt * sysconf(_SC_PAGESIZE)};
  if (!first_faults_) first_faults_ = now;
  header_.kernel_ns = now.kernel_ns - first_faults_->kernel_ns;
  header_.faulted_bytes = now.bytes - first_faults_->bytes;
}

void MemoryMeter::sample_if_due(std::uint32_t loop_tid, std::size_t bytes_of_trace) {
  const Clock::time_point start = Clock::now();
  if (start < next_sample_) return;
  if (samples_++ % kSamplesForLimit == 0) find_limit();
  next_sample_ = start + std::min(kLongestMemoryPeriod, samples_ * kPeriodGrowth);
  note_oom_kills();
  if (loop_tid != 0) {
    note_shared_memory(static_cast<std::int64_t>(bytes_of_trace));
    note_page_faults();
  }
  const std::int64_t free = free_bytes();
  const std::optional<std::int64_t> with_workers =
      loop_tid == 0 ? std::nullopt : bytes_with_workers(loop_tid, start);
  constexpr std::size_t kDataField = 5;
  const std::int64_t mapped =
      sysconf(_SC_PAGESIZE) *
      number_in(KernelFile("/proc/self/statm").read(), kDataField).value_or(0);
  history_.note_memory([&](format::MemoryFigures& latest) {
    latest.mapped_bytes = mapped;
    latest.limit_bytes = limit_;
    latest.free_bytes = free;
    latest.with_workers_bytes = with_workers.value_or(latest.with_workers_bytes);
  });
}

}  // namespace tracewick::recorder
