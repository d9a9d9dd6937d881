#include "trace/steps.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "trace/coverage.hpp"
#include "trace/held_time.hpp"
#include "trace/median.hpp"
#include "trace/part.hpp"
#include "trace/stretch_layout.hpp"

namespace tracewick::trace {

std::string_view label_of(StepKind kind) {
  constexpr auto kKinds = std::to_array<std::string_view>({"steady", "compiling", "warm_up"});
  return kKinds[static_cast<std::size_t>(kind)];
}

std::string_view label_of(StepEvents events) {
  constexpr auto kEvents = std::to_array<std::string_view>({"whole", "snapshot", "gone"});
  return kEvents[static_cast<std::size_t>(events)];
}

std::string_view label_of(StepSource source) {
  constexpr auto kSources = std::to_array<std::string_view>(
      {"none", "optimizer", "ProfilerStep", "tracewick.step", "engine", "NVTX range"});
  return kSources[static_cast<std::size_t>(source)];
}

std::vector<Step> Steps::steady() const {
  std::vector<Step> kept = list;
  std::erase_if(kept, [](const Step& step) { return !step.is_steady(); });
  return kept;
}

std::optional<std::size_t> Steps::index_at(Nanos time) const {
  const auto found =
      std::ranges::upper_bound(list, time, {}, [](const Step& step) { return step.host.end; });
  if (found == list.end() || !found->host.contains(time)) return std::nullopt;
  return found - list.begin();
}

void classify_steps(Process& process) {
  Steps& steps = process.steps;
  if (steps.list.empty()) return;
  const Coverage compiling = compile_coverage(process.preparation);
  const Track* const loop = process.loop_thread();
  const HeldTime held = loop == nullptr ? HeldTime() : HeldTime(process, *loop);
  const bool starts_are_known = steps.are_ranges();
  const std::int64_t first = starts_are_known ? steps.list.front().number : 0;
  steps.are_sampled = std::ranges::count(process.omissions.gaps, false, &Gap::paused) != 0;
  bool warming_up = true;
  for (Step& step : steps.list) {
    const bool is_steady =
        (step.number != 0 || starts_are_known) && compiling.within(step.host) == 0;
    warming_up = warming_up && !is_steady && step.number - first < kMostWarmUpSteps;
    step.kind =
        is_steady ? StepKind::kSteady : (warming_up ? StepKind::kWarmUp : StepKind::kCompiling);
    if (loop == nullptr || !held.covers(step.time)) {
      step.events = StepEvents::kGone;
    } else {
      step.events =
          step.time.start < loop->complete_from ? StepEvents::kSnapshot : StepEvents::kWhole;
    }
  }
}

SlowSteps slow_steps(const Steps& steps, const std::vector<Nanos>& idle) {
  const auto busy = [&](std::size_t at) {
    return steps.list[at].time.length() - (idle.empty() ? 0 : idle[at]);
  };
  SlowSteps slow;
  std::vector<Nanos> times;
  // Under a budget, fully recorded steps are slower because of the recording, so they get a median
  // of their own.
  using Kind = std::pair<std::uint32_t, bool>;
  const auto kind_at = [&steps](std::size_t at) {
    return Kind(steps.list[at].updates,
                steps.are_sampled && steps.list[at].events != StepEvents::kGone);
  };
  std::map<Kind, std::vector<Nanos>> by_kind;
  for (std::size_t at = 0; at < steps.list.size(); ++at) {
    if (!steps.list[at].is_steady()) continue;
    slow.positions.push_back(at);
    times.push_back(busy(at));
    by_kind[kind_at(at)].push_back(busy(at));
  }
  if (times.size() < kFewestStepsForSlow) return {};
  slow.median = median_of(std::move(times));
  // An engine's steps take as long as their batches need.
  if (steps.source == StepSource::kEngine) return {slow.median};
  std::map<Kind, Nanos> medians;
  for (auto& [kind, alike] : by_kind) {
    if (alike.size() >= kFewestStepsForSlow) medians[kind] = median_of(std::move(alike));
  }
  std::erase_if(slow.positions, [&](std::size_t at) {
    const Nanos usual = std::max(slow.median, medians[kind_at(at)]);
    return busy(at) <= usual ||
           static_cast<double>(busy(at)) < kSlowFactor * static_cast<double>(usual);
  });
  std::ranges::stable_sort(slow.positions, std::greater{}, busy);
  return slow;
}

}  // namespace tracewick::trace
