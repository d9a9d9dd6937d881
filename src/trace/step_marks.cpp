#include "trace/step_marks.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "trace/coverage.hpp"

namespace tracewick::trace {

namespace {

using Marks = std::vector<StepMark>;

/// A GAN has two optimisers and an actor-critic three. If one loop steps more than that, each after
/// its own backward pass, they train separate models, as federated clients do. Fewer optimisers
/// count as separate too if they are all alike.
constexpr std::size_t kMostTurnsInAStep = 3;

/// Explicit marks and named ranges come first. Next is `ProfilerStep`, unless it covers only a
/// window of the optimiser's updates. If nothing trains, an engine's annotations win when they
/// outnumber the `ProfilerStep`s.
StepSource best_source(const Marks& marks) {
  Coverage profiled;
  std::size_t updates = 0;
  for (const StepMark& mark : marks) {
    if (mark.source == StepSource::kMarked || mark.source == StepSource::kNamedRange)
      return mark.source;
    if (mark.source == StepSource::kProfilerStep) profiled.add(mark.time);
    if (mark.source == StepSource::kOptimizer) ++updates;
  }
  const auto profiler_steps =
      std::ranges::count(marks, StepSource::kProfilerStep, &StepMark::source);
  const auto engine_steps = std::ranges::count(marks, StepSource::kEngine, &StepMark::source);
  if (updates == 0 && engine_steps > profiler_steps) return StepSource::kEngine;
  if (profiler_steps == 0) return StepSource::kOptimizer;
  const auto missed = std::ranges::count_if(marks, [&](const StepMark& mark) {
    return mark.source == StepSource::kOptimizer &&
           profiled.within({mark.time.end - 1, mark.time.end}) == 0;
  });
  // A profiler may begin or end in the middle of a step.
  constexpr std::ptrdiff_t kMostMissedAtEdges = 2;
  return missed > kMostMissedAtEdges || std::cmp_equal(missed, std::max<std::size_t>(updates, 2))
             ? StepSource::kOptimizer
             : StepSource::kProfilerStep;
}

/// Decides which updates end a step when a program has several optimisers.
class StepEndFinder {
 public:
  explicit StepEndFinder(const Marks& marks) : marks_(marks), ends_step_(marks.size()) {
    for (std::size_t at = 0; at < marks.size(); ++at) {
      ++series_[marks[at].series].updates;
      series_[marks[at].series].last_update = at;
    }
    // For each mark, the last update of any optimiser that had begun by then.
    std::vector<std::size_t> busy_until;
    busy_until.reserve(marks.size());
    for (const StepMark& mark : marks)
      busy_until.push_back(
          std::max(busy_until.empty() ? 0 : busy_until.back(), series_[mark.series].last_update));
    for (std::size_t first = 0; first < marks.size();) {
      std::size_t end = first;

      while (end < marks.size() &&
             std::exchange(series_[marks[end].series].last_round, first) != first) {
        // A round also ends where one loop has finished and another begins.
        ++end;
        if (busy_until[end - 1] < end && updates(first) > 1) break;
      }
      mark_step_ends(first, end);
      first = end;
    }
    count_alike_turns();
  }

  [[nodiscard]] bool ends_step(std::size_t at) const { return ends_step_[at]; }

 private:
  [[nodiscard]] std::size_t updates(std::size_t at) const {
    return series_.at(marks_[at].series).updates;
  }

  /// Whether the mark's optimiser updates twice in a row here, and so runs a loop of its own.
  [[nodiscard]] bool repeats(std::size_t at) const {
    return (at > 0 && marks_[at - 1].series == marks_[at].series) ||
           (at + 1 < marks_.size() && marks_[at + 1].series == marks_[at].series);
  }

  /// If the run begins with optimisers that are all alike, and one of them updates a second time,
  /// each of their updates ends a step.
  void count_alike_turns() {
    std::size_t end = 1;
    bool comes_round = false;
    for (; end < marks_.size() && marks_[end].is_like_previous && ends_pass(end - 1); ++end)
      comes_round = comes_round || marks_[end].number > 0;
    if (comes_round) std::fill_n(ends_step_.begin(), end, true);
  }

  /// Whether no later optimiser applies the gradients of the same backward pass.
  [[nodiscard]] bool ends_pass(std::size_t at) const {
    return at + 1 == marks_.size() || marks_[at + 1].time.start != marks_[at].time.start;
  }

  /// Decides for one round: the marks from `first` to `end`, in which no optimiser appears twice.
  void mark_step_ends(std::size_t first, std::size_t end) {
    std::size_t passes = 0;
    std::size_t leader = first;
    for (std::size_t at = first; at < end; ++at) {
      const bool is_in_one_loop = at == first || !marks_[at].is_partner;
      if (ends_pass(at) && marks_[at].time.length() != 0 && is_in_one_loop) ++passes;
      // A run that stops within an iteration leaves the later optimisers one update short.
      if (updates(at) + 1 >= updates(leader)) leader = at;
    }
    bool any = false;
    for (std::size_t at = first; at < end; ++at) {
      const bool is_separate = updates(at) == 1 || passes > kMostTurnsInAStep;
      ends_step_[at] = repeats(at) || (is_separate && ends_pass(at));
      any = any || ends_step_[at];
    }
    const bool is_cut_short =
        end == marks_.size() && first > 0 && !ends_step_by(first, marks_[leader].series);
    if (!any && !is_cut_short) ends_step_[leader] = true;
  }

  /// Whether the latest step before `at` was ended by that optimiser.
  [[nodiscard]] bool ends_step_by(std::size_t at, std::uint64_t series) const {
    while (at > 0 && !ends_step_[at - 1]) --at;
    return at == 0 || marks_[at - 1].series == series;
  }

  const Marks& marks_;
  struct Series {
    std::size_t updates = 0;
    std::size_t last_update = 0;
    std::size_t last_round = ~std::size_t{0};  ///< The position of that round's first mark.
  };
  std::unordered_map<std::uint64_t, Series> series_;
  std::vector<bool> ends_step_;
};

std::vector<Step> between_marks(const Marks& marks, std::optional<Nanos> loop_start) {
  const StepEndFinder finder(marks);
  std::vector<Step> steps;
  std::unordered_map<std::uint64_t, std::int64_t> numbers;
  // When earlier marks were overwritten, the first one left only tells where the next step began.
  std::int64_t number = marks.front().number;
  std::optional<Nanos> reached;
  if (loop_start && number == 0) reached = std::min(*loop_start, marks.front().time.end);
  std::int64_t lost = 0;
  std::uint32_t updates = 0;
  for (std::size_t at = 0; at < marks.size(); ++at) {
    const StepMark& mark = marks[at];
    const auto [before, is_new] = numbers.try_emplace(mark.series, mark.number);
    lost = std::max(lost, mark.number - std::exchange(before->second, mark.number) - 1);
    ++updates;
    if (!finder.ends_step(at)) continue;
    if (reached && lost == 0) {
      Step& step = steps.emplace_back(number, Interval{*reached, mark.time.end});
      step.updates = updates;
      step.has_new_optimizer = mark.source == StepSource::kOptimizer && is_new && mark.number == 0;
    }
    updates = 0;
    reached = mark.time.end;
    number += 1 + std::exchange(lost, 0);
  }
  return steps;
}

bool change_threads(const Marks& marks) {
  constexpr std::size_t kFewestChanges = 3;
  std::size_t changes = 0;
  for (std::size_t at = 1; at < marks.size(); ++at)
    changes += marks[at].tid != marks[at - 1].tid ? 1 : 0;
  return changes >= kFewestChanges;
}

/// `profiler.step()` opens one more range, which the end of the loop closes at once.
bool ends_with_stub(const std::vector<Step>& steps, Nanos last_update) {
  constexpr Nanos kShorterBy = 10;
  if (steps.size() < 2) return false;
  const Interval last = steps.back().time;
  const Interval before = steps[steps.size() - 2].time;
  return before.start < last_update && last_update <= last.start &&
         last.length() < before.length() / kShorterBy;
}

}  // namespace

Steps find_steps(std::vector<StepMark> marks, std::optional<Nanos> loop_start) {
  if (marks.empty()) return {};
  Steps steps{.source = best_source(marks),
              .trains = std::ranges::count(marks, StepSource::kOptimizer, &StepMark::source) != 0};
  Nanos last_update = kAllTime.start;
  for (const StepMark& mark : marks) {
    if (mark.source == StepSource::kOptimizer) last_update = std::max(last_update, mark.time.end);
  }
  std::erase_if(marks, [&](const StepMark& mark) { return mark.source != steps.source; });
  std::ranges::stable_sort(marks, {}, [](const StepMark& mark) { return mark.time.end; });
  steps.tid = marks.front().tid;
  steps.change_threads =
      steps.source == StepSource::kMarked && !steps.trains && change_threads(marks);
  if (!steps.are_ranges()) {
    steps.list = between_marks(marks, loop_start);
    return steps;
  }
  Nanos reached = kAllTime.start;
  for (const StepMark& mark : marks) {
    steps.list.emplace_back(mark.number,
                            Interval{std::max(reached, mark.time.start), mark.time.end});
    reached = mark.time.end;
  }
  if (ends_with_stub(steps.list, last_update)) steps.list.pop_back();
  return steps;
}

}  // namespace tracewick::trace
