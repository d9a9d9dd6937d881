#include "trace/ranks/aligned.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "trace/fold.hpp"
#include "trace/ranks/job.hpp"

namespace tracewick::trace::ranks {
namespace {

class CorrectedPart final : public Part {
 public:
  CorrectedPart(std::unique_ptr<Part> part, std::span<const Correction> corrections)
      : part_(std::move(part)) {
    processes = part_->processes;
    losses = part_->losses;
    // The tables are copied, because a reader may use its own while it scans.
    for (NameId id = 0; id < part_->names.size(); ++id) names.intern(part_->names[id]);
    for (DetailId id = 0; id < part_->details.size(); ++id) details.intern(part_->details[id]);
    for (std::size_t at = 0; at < std::min(processes.size(), corrections.size()); ++at) {
      for (const Track& track : processes[at].tracks) by_track_[track.id] = corrections[at];
      correct(processes[at], corrections[at]);
    }
  }

  void scan(const Track& track, const BatchSink& sink) const override {
    const auto found = by_track_.find(track.id);
    if (found == by_track_.end()) return part_->scan(track, sink);
    SliceBatch moved;
    part_->scan(track, [&](const SliceBatch& batch) {
      moved = batch;
      for (Nanos& time : moved.starts) time = found->second(time);
      for (Nanos& time : moved.ends) time = found->second(time);
      sink(moved);
    });
  }

  [[nodiscard]] Losses all_losses() const override { return part_->all_losses(); }

 private:
  std::unique_ptr<Part> part_;
  std::unordered_map<std::uint32_t, Correction> by_track_;
};

void correct_track(Track& track, const Correction& correction) {
  for (EarlierCall& call : track.begun_earlier) call.start = correction(call.start);
  for (Interval& kept : track.kept) {
    kept = {kept.start == kAllTime.start ? kept.start : correction(kept.start),
            correction(kept.end)};
  }
  if (track.complete_from != kAllTime.start) track.complete_from = correction(track.complete_from);
}

void correct_samples(Samples& samples, const Correction& correction) {
  if (std::optional<RunningLine>& line = samples.line) {
    for (Nanos* const time : {&line->call_start, &line->since, &line->seen})
      *time = correction(*time);
  }
  for (SampledStack& stack : samples.stacks) {
    stack.seen = correction(stack.seen);
    for (SampledStack::Frame& frame : stack.frames) frame.since = correction(frame.since);
  }
}

}  // namespace

void correct(Process& process, const Correction& correction) {
  if (correction.changes_nothing()) return;
  const auto move = [&](Interval& time) { time = {correction(time.start), correction(time.end)}; };
  const auto move_all = [&](auto& items) {
    for (auto& item : items) move(item.time);
  };
  const auto move_if_known = [&](std::optional<Nanos>& time) {
    if (time) time = correction(*time);
  };
  move(process.time);
  move_all(process.steps.list);
  for (Step& step : process.steps.list) move(step.host);
  for (Ending& ending : process.endings) ending.time = correction(ending.time);
  move_if_known(process.read_at);
  if (process.stall) {
    process.stall->seen = correction(process.stall->seen);
    for (UnfinishedWork& work : process.stall->work) {
      work.launched = correction(work.launched);
      move_if_known(work.start);
    }
  }
  move_all(process.history.stretches);
  correct_samples(process.history.samples, correction);
  for (MemoryAccount& account : process.history.memory.accounts) {
    account.peak_time = correction(account.peak_time);
    for (MemoryLevel& level : account.levels) level.time = correction(level.time);
  }
  move(process.history.in_steps);
  move(process.history.slowest_time);
  for (Interval& blocked : process.communication.blocked) move(blocked);
  if (Nanos& from = process.communication.complete_from; from != kAllTime.start)
    from = correction(from);
  move_all(process.serving.steps);
  move_all(process.serving.requests);
  for (Request& request : process.serving.requests) {
    for (auto* const time : {&request.scheduled, &request.first_token, &request.last_token})
      move_if_known(*time);
  }
  move_all(process.omissions.gaps);
  move_all(process.omissions.snapshots);
  move_all(process.preparation.imports);
  move_all(process.preparation.phases);
  for (Compilation& compilation : process.preparation.compilations) move_all(compilation.stages);
  for (Collective& collective : process.communication.collectives) {
    move(collective.call);
    for (auto* const time : {&collective.start, &collective.end, &collective.completed})
      move_if_known(*time);
  }
  for (Track& track : process.tracks) correct_track(track, correction);
}

std::unique_ptr<Part> corrected(std::unique_ptr<Part> part,
                                std::span<const Correction> corrections) {
  if (std::ranges::all_of(corrections, &Correction::changes_nothing)) return part;
  return std::make_unique<CorrectedPart>(std::move(part), corrections);
}

Trace aligned(const Trace& trace, Progress& progress) {
  Trace result = trace;
  if (trace.size() == 1) {
    // One file can hold several ranks.
    result.front().open = [source = trace.front()](unsigned threads, Progress& opening) {
      std::unique_ptr<Part> part = read_part(source, threads, opening);
      const Job job(std::vector(1, participants_of(*part)));
      return corrected(std::move(part), job.corrections(0));
    };
    return result;
  }
  for (const PartSource& source : trace) progress.expect(source.bytes);
  std::vector<std::vector<Participant>> parts(trace.size());
  parallel_for(trace.size(), available_threads(), [&](std::size_t index) {
    parts[index] = participants_of(*read_part(trace[index], threads_per_part(trace), progress));
  });
  const Job job(std::move(parts));
  for (std::size_t index = 0; index < trace.size(); ++index) {
    result[index].open = [source = trace[index], corrections = job.corrections(index)](
                             unsigned threads, Progress& opening) {
      return corrected(source.open(threads, opening), corrections);
    };
  }
  return result;
}

}  // namespace tracewick::trace::ranks
