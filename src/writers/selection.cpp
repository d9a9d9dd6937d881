#include "writers/selection.hpp"

#include <algorithm>
#include <tuple>

#include "trace/error.hpp"
#include "trace/fold.hpp"
#include "trace/parallel.hpp"
#include "trace/ranks/aligned.hpp"
#include "writers/kept_open.hpp"

namespace tracewick::writers {
namespace {

/// The approximate size of a slice in our recordings, which are the densest input.
constexpr std::uint64_t kBytesPerSlice = 16;

/// The file of a live job may have gained tracks since the survey, and numbered them anew.
const trace::Track* same_track(const trace::Part& part, std::int64_t pid, const trace::Track& old) {
  const trace::Track* found = nullptr;
  for (const trace::Process& process : part.processes) {
    if (process.pid != pid) continue;
    for (const trace::Track& track : process.tracks) {
      const bool alike =
          std::tie(track.kind, track.tid, track.device) == std::tie(old.kind, old.tid, old.device);
      if (alike && (found == nullptr || track.id == old.id)) found = &track;
    }
  }
  return found;
}

}  // namespace

Selection::Selection(const trace::Trace& trace, const Cut& cut, const std::filesystem::path& output,
                     trace::Progress& progress)
    : trace_(trace), progress_(progress), still_open_(trace.size()), losses_(trace.size()) {
  trace::expect_fold(trace, progress);
  const std::size_t kept_open = parts_to_keep_open(trace);
  std::vector<std::vector<trace::Process>> processes(trace.size());
  std::vector<std::vector<trace::ranks::Participant>> participants(trace.size());
  trace::parallel_for(trace.size(), trace::available_threads(), [&](std::size_t index) {
    std::unique_ptr<trace::Part> part =
        trace::open_part(trace[index], trace::threads_per_part(trace), progress);
    processes[index] = part->processes;
    participants[index] = trace::ranks::participants_of(*part);
    losses_[index] = part->all_losses();
    if (index < kept_open) still_open_[index] = std::move(part);
  });
  job_ = trace::ranks::Job(std::move(participants));
  for (std::size_t index = 0; index < trace.size(); ++index) {
    for (trace::Process& process : processes[index]) {
      trace::ranks::correct(process, job_.clocks.correction_for(excerpts_.size()));
      excerpts_.push_back({index, excerpts_.size(), std::move(process)});
    }
  }
  apply(cut, excerpts_, output);

  for (std::size_t index = 0; index < trace.size(); ++index) {
    if (std::ranges::binary_search(excerpts_, index, {}, &Excerpt::part)) continue;
    // A file without any process is not cut away: its losses say why it has none.
    if (!processes[index].empty()) losses_[index] = {};
    still_open_[index].reset();
    progress.advance(trace[index].bytes);
  }
}

trace::Nanos Selection::start() const {
  trace::Nanos start = excerpts_.empty() ? 0 : trace::kAllTime.end;
  for (const Excerpt& excerpt : excerpts_) {
    start = std::min(start, excerpt.process.time.start);
    if (!excerpt.drawn_steps.empty()) start = std::min(start, excerpt.drawn_steps[0].time.start);
  }
  return start;
}

trace::Losses Selection::losses() const {
  trace::Losses all;
  for (const trace::Losses& losses : losses_) all.merge(losses);
  return all;
}

void Selection::for_each_part(const Visit& visit) {
  for (std::size_t index = 0; index < trace_.size(); ++index) {
    const std::span<Excerpt> excerpts =
        std::ranges::equal_range(excerpts_, index, {}, &Excerpt::part);
    if (excerpts.empty()) continue;
    const std::unique_ptr<trace::Part> part = trace::ranks::corrected(
        still_open_[index] ? std::move(still_open_[index]) : reopen(index, excerpts),
        job_.corrections(index));
    progress_left_ = trace_[index].bytes;
    visit(*part, excerpts);
    progress_.advance(progress_left_);
    losses_[index] = part->all_losses();
  }
}

std::unique_ptr<trace::Part> Selection::reopen(std::size_t index, std::span<Excerpt> excerpts) {
  trace::Progress unseen;
  std::unique_ptr<trace::Part> part =
      trace::open_part(trace_[index], trace::available_threads(), unseen);
  for (Excerpt& excerpt : excerpts) {
    // A live job has moved more events into its totals meanwhile.
    const auto same = std::ranges::find(part->processes, excerpt.process.id, &trace::Process::id);
    if (same != part->processes.end() && excerpt.window == trace::kAllTime)
      excerpt.process.omissions = same->omissions;
    for (trace::Track& track : excerpt.process.tracks) {
      const trace::Track* const now = same_track(*part, excerpt.process.pid, track);
      if (now == nullptr) {
        throw trace::FileError(trace_[index].path, "changed while it was read",
                               "Export a copy of it, or try again");
      }
      track.id = now->id;
    }
  }
  return part;
}

void Selection::advance() {
  const std::uint64_t amount = std::min(progress_left_, kSlicesPerAdvance * kBytesPerSlice);
  progress_.advance(amount);
  progress_left_ -= amount;
}

}  // namespace tracewick::writers
