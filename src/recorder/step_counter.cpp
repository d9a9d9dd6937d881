#include "recorder/step_counter.hpp"

#include <algorithm>
#include <span>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFewestToJudge = 8;
constexpr StepCounter::Time kLeastExcess = 5ms;
/// After so many marks of other optimisers, the one that we followed has finished.
constexpr std::int64_t kMostMarksBetweenSteps = 32;
/// A program may make a new optimiser for each step.
constexpr std::size_t kMostSeries = 1U << 16U;

}  // namespace

std::optional<StepCounter::Ended> StepCounter::count(format::Step& mark, Time now) {
  const std::uint64_t series = mark.series;
  if (mark.source != format::StepSource::kProfilerStep) {
    if (counts_.size() >= kMostSeries) counts_.clear();
    mark.number = counts_[{mark.source, series}]++;
  }
  // As in the report, the most trusted source defines the steps.
  if (mark.source < source_) return std::nullopt;
  if (mark.source > source_) {
    source_ = mark.source;
    last_number_ = -1;
    lengths_seen_ = 0;
    last_end_ = 0ns;
  }
  const bool leads = series == series_ || mark.number > last_number_;
  if (!leads && ++marks_of_others_ < kMostMarksBetweenSteps) return std::nullopt;
  marks_of_others_ = 0;
  series_ = series;
  last_number_ = std::max(last_number_ + 1, std::int64_t{mark.number});

  Ended step{.number = last_number_};
  if (const Time start = std::exchange(last_end_, now); start != 0ns) {
    step.length = now - start;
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
  // The second test spares a loop in which every few steps is a long one.
  step.is_slow = step.length > std::max(2 * step.usual, step.usual + kLeastExcess) &&
                 2 * step.length > 3 * known[(known.size() * 9 / 10) - 1];
}

}  // namespace tracewick::recorder
