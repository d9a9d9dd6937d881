#include "recorder/step_counter.hpp"

#include <algorithm>
#include <span>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFewestToJudge = 8;
constexpr StepCounter::Time kLeastExcess = 5ms;
/// As in the report: more optimisers than this, each after its own backward pass, train separate
/// models.
constexpr std::int64_t kMostTurnsInAStep = 3;
/// A program may make a new optimiser for each step.
constexpr std::size_t kMostSeries = 1U << 16U;

/// A profiler's window may close at any time, so the optimiser is the safer guide.
int trust_in(format::StepSource source) {
  if (source == format::StepSource::kMarked) return 3;
  return source == format::StepSource::kOptimizer ? 2 : 1;
}

}  // namespace

std::int64_t StepCounter::steps_ended_by(const format::Step& mark) {
  const format::Step before = std::exchange(previous_, mark);
  const auto ends = [&](std::int64_t steps) {
    leader_ = mark.series;
    since_step_.clear();
    turns_ = 0;
    in_first_round_ = last_number_ < 0;
    return steps;
  };
  // This mark begins a new round of several optimisers. As in the report, a round's last optimiser
  // ends the step.
  const auto begins_round = [&](std::int64_t steps) {
    leader_ = before.series;
    since_step_ = {mark.series};
    turns_ = 1;
    in_first_round_ = false;
    return steps;
  };
  if (last_number_ < 0) return ends(1);
  all_are_alike_ =
      all_are_alike_ && mark.kinship == format::Kinship::kAlike && mark.start != before.start;
  if (all_are_alike_ && mark.number > 0) return ends(turns_ + 1);
  bool& runs_own_loop = series_[{mark.source, mark.series}].runs_own_loop;
  if (mark.series == before.series) {
    each_turn_counts_ = false;
    runs_own_loop = true;
    return ends(mark.series == leader_ ? 1 : 2);  // 2 if it has replaced the leader.
  }
  if (runs_own_loop) return ends(1);
  if (mark.series == leader_) {
    each_turn_counts_ = false;
    // The first update of all was counted as the first round.
    return in_first_round_ ? begins_round(0) : ends(1);
  }
  if (!since_step_.insert(mark.series).second) return begins_round(1);
  if (mark.start == before.start) return 0;
  if (each_turn_counts_) return ends(1);
  if (mark.kinship == format::Kinship::kPartner) return 0;
  each_turn_counts_ = ++turns_ >= kMostTurnsInAStep;
  return each_turn_counts_ ? ends(turns_) : 0;
}

std::optional<StepCounter::Ended> StepCounter::count(format::Step& mark, Time now) {
  if (mark.source != format::StepSource::kProfilerStep) {
    if (series_.size() >= kMostSeries) series_.clear();
    if (since_step_.size() >= kMostSeries) since_step_.clear();
    mark.number = series_[{mark.source, mark.series}].updates++;
  }
  trains_ = trains_ || mark.source == format::StepSource::kOptimizer;
  const int trust = trust_in(mark.source);
  if (trust < trust_) return std::nullopt;
  if (trust > trust_) {
    trust_ = trust;
    last_number_ = -1;
    lengths_seen_ = 0;
    last_end_ = 0ns;
  }
  const std::int64_t ended = steps_ended_by(mark);
  if (ended == 0) return std::nullopt;
  const bool is_first = last_number_ < 0;
  last_number_ = std::max(last_number_ + ended, std::int64_t{mark.number});
  Ended step{.number = last_number_, .count = ended, .is_first = is_first, .trains = trains_};
  if (const Time start = std::exchange(last_end_, now); start != 0ns) {
    step.length = (now - start) / ended;
    judge(step);
    lengths_[lengths_seen_++ % kRemembered] = step.length;
  }
  return step;
}

void StepCounter::judge(Ended& step) {
  if (lengths_seen_ < kFewestToJudge || step.length < kLeastExcess) return;
  auto copy = lengths_;
  const std::span known = std::span(copy).first(std::min(lengths_seen_, kRemembered));
  std::ranges::sort(known);
  step.usual = known[known.size() / 2];
  const Time percentile_90 = known[(known.size() * 9 / 10) - 1];
  // A slow step takes over twice the median. It must also take over 1.5 times the 90th percentile,
  // so that a long step that comes every few steps does not count.
  step.is_slow = step.length > std::max(2 * step.usual, step.usual + kLeastExcess) &&
                 2 * step.length > 3 * percentile_90;
}

}  // namespace tracewick::recorder
