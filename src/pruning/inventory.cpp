#include "pruning/inventory.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>

#include "pruning/remains.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/error.hpp"

namespace tracewick::pruning {

void Inventory::refresh() {
  list();
  // The file of a process that has just ended may have grown since the last refresh.
  std::uint64_t running_before = 0;
  running_bytes_ = 0;
  for (Entry& entry : std::views::values(entries_)) {
    const bool was_running = entry.state == State::kRunning;
    if (was_running || entry.state == State::kUnread) update(entry);
    if (was_running) running_before += entry.file.bytes;
    if (entry.state == State::kRunning) running_bytes_ += entry.file.bytes;
  }
  peak_running_bytes_ = std::max({peak_running_bytes_, running_before, running_bytes_});
  keep_first_of_each_rank();
  ended_bytes_ = ended_loop_bytes_ = 0;
  for (const Entry& entry : std::views::values(entries_)) {
    if (entry.state == State::kEndedHelper) ended_bytes_ += entry.file.bytes;
    if (entry.state == State::kEndedLoop) ended_loop_bytes_ += entry.file.bytes;
  }
}

std::vector<Helper> Inventory::ended_helpers() const {
  std::set<std::uint32_t> recorded;
  for (const Entry& entry : std::views::values(entries_)) recorded.insert(entry.pid);
  std::vector<Helper> helpers;
  for (const Entry& entry : std::views::values(entries_)) {
    if (entry.state != State::kEndedHelper) continue;
    helpers.push_back(entry.file);
    helpers.back().goes_last |= !recorded.contains(entry.parent_pid);
  }
  std::ranges::sort(helpers, {},
                    [](const Helper& helper) { return std::tuple(helper.goes_last, helper.end); });
  return helpers;
}

void Inventory::list() {
  // Going by the name saves opening every other host's files on a shared file system.
  const std::string prefix = format::host_in_file_names(here_) + "-";
  ++listings_;
  for (const auto& found : std::filesystem::directory_iterator(folder_)) {
    const std::string name = found.path().filename();
    if (!name.starts_with(prefix) || !name.ends_with(format::kFileSuffix)) continue;
    Entry& entry = entries_[name];
    if (entry.last_listed == 0) entry.file.path = found.path();
    entry.last_listed = listings_;
  }
  std::erase_if(entries_,
                [this](const auto& named) { return named.second.last_listed != listings_; });
}

void Inventory::update(Entry& entry) const try {
  const readers::wick::ProcessFile file(entry.file.path);
  const std::optional<format::FileHeader> header = file.header();
  if (!header) return;
  const format::ProcessIdentity& there = header->process;
  if (there.boot_id.view() != here_.boot_id.view() || there.pid_namespace != here_.pid_namespace) {
    entry.state = State::kForeign;
    return;
  }
  // Being marked as ended is not enough: a process may still be writing on its way out.
  const bool is_running = format::start_time_of(there.pid) == there.start_time;
  entry.pid = there.pid;
  entry.parent_pid = there.parent_pid;
  entry.rank = header->facts.rank;
  entry.start_ns = header->first_samples[0].monotonic_ns;
  entry.file.bytes = file.size();
  entry.state = is_running ? State::kRunning : State::kKept;
  if (is_running) return;

  const auto part = open_recording(entry.file.path, readers::wick::Depth::kPresent);
  if (part->processes.empty()) return;
  const trace::Process& process = part->processes.front();
  if (!process.communication.groups.empty()) return;
  entry.state =
      process.steps.source == trace::StepSource::kNone ? State::kEndedHelper : State::kEndedLoop;
  entry.file.goes_last = process.state == trace::ProcessState::kDied ||
                         !process.omissions.snapshots.empty() || !process.serving.requests.empty();
  entry.file.end = process.time.end;
} catch (const trace::FileError&) {
  entry.state = State::kForeign;  // The file is another user's, or from a newer release.
}

void Inventory::keep_first_of_each_rank() {
  std::map<std::int64_t, Entry*> firsts;
  for (Entry& entry : std::views::values(entries_)) {
    if (entry.state == State::kUnread || entry.state == State::kForeign) continue;
    Entry*& first = firsts[entry.rank];
    if (first == nullptr || entry.start_ns < first->start_ns) first = &entry;
  }
  for (Entry* const first : std::views::values(firsts)) {
    if (first->state != State::kRunning) first->state = State::kKept;
  }
}

}  // namespace tracewick::pruning
