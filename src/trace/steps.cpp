#include "trace/steps.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>
#include <tuple>

#include "trace/coverage.hpp"

namespace tracewick::trace {
namespace {

/// With several optimisers, the one that steps most often ends an iteration; among equals,
/// the one that comes last in it.
std::vector<StepMark> leading_series(const std::vector<StepMark>& marks) {
  std::map<std::pair<StepSource, std::uint64_t>, std::vector<StepMark>> all;
  for (const StepMark& mark : marks) all[{mark.source, mark.series}].push_back(mark);
  const auto standing = [](const auto& entry) {
    return std::tuple(entry.first.first, entry.second.size(), entry.second.front().time.end);
  };
  const std::vector<StepMark>& best = std::ranges::max_element(all, {}, standing)->second;

  // Optimisers that ran before or after that one belong to other loops of the same program.
  std::vector<StepMark> series = best;
  Interval covered{best.front().time.end, best.back().time.end};
  for (const auto& [key, other] : all) {
    const Interval span{other.front().time.end, other.back().time.end};
    if (key.first != best.front().source) continue;
    if (span.end >= covered.start && span.start <= covered.end) continue;
    series.insert(series.end(), other.begin(), other.end());
    covered = {std::min(covered.start, span.start), std::max(covered.end, span.end)};
  }
  std::ranges::stable_sort(series, {}, [](const StepMark& mark) { return mark.time.end; });
  return series;
}

}  // namespace

std::string_view label_of(StepSource source) {
  switch (source) {
    case StepSource::kOptimizer:
      return "optimizer";
    case StepSource::kProfilerStep:
      return "ProfilerStep";
    case StepSource::kMarked:
      return "tracewick.step";
    case StepSource::kNone:
      break;
  }
  return "none";
}

std::vector<Step> Steps::steady() const {
  std::vector<Step> kept = list;
  std::erase_if(kept, [](const Step& step) { return step.warm_up; });
  return kept;
}

std::optional<std::size_t> Steps::index_at(Nanos time) const {
  const auto found =
      std::ranges::upper_bound(list, time, {}, [](const Step& step) { return step.time.end; });
  if (found == list.end() || !found->time.contains(time)) return std::nullopt;
  return found - list.begin();
}

Steps find_steps(std::vector<StepMark> marks, Nanos loop_start) {
  if (marks.empty()) return {};
  std::ranges::stable_sort(marks, {}, [](const StepMark& mark) { return mark.time.end; });
  const std::vector<StepMark> series = leading_series(marks);
  const StepMark& first = series.front();
  Steps steps{.source = first.source, .tid = first.tid};

  if (steps.source == StepSource::kProfilerStep) {
    Nanos reached = kAllTime.start;
    for (const StepMark& mark : series) {
      steps.list.push_back({mark.number, {std::max(reached, mark.time.start), mark.time.end}});
      reached = mark.time.end;
    }
    return steps;
  }

  // When earlier marks were overwritten, the first one left only tells where the next step began.
  Nanos reached = std::min(loop_start, first.time.end);
  std::int64_t number = first.number;
  const StepMark* before = nullptr;
  for (const StepMark& mark : series) {
    const bool same_series = before != nullptr && before->series == mark.series;
    const std::int64_t lost = same_series ? mark.number - before->number - 1 : 0;
    if (lost > 0) number += lost;
    if (before == nullptr ? first.number == 0 : lost <= 0) {
      steps.list.push_back({number, {reached, mark.time.end}});
    }
    before = &mark;
    reached = mark.time.end;
    ++number;
  }
  return steps;
}

void mark_warm_up(Steps& steps, const Preparation& preparation) {
  const Coverage compiling = compile_coverage(preparation);
  const bool starts_are_known = steps.source == StepSource::kProfilerStep;
  for (Step& step : steps.list) {
    step.warm_up = (step.number == 0 && !starts_are_known) || compiling.within(step.time) > 0;
  }
}

std::optional<std::int64_t> profiler_step_number(std::string_view name) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  std::int64_t number = 0;
  const auto result =
      std::from_chars(std::to_address(name.begin()), std::to_address(name.end()), number);
  if (result.ec != std::errc{}) return std::nullopt;
  return number;
}

}  // namespace tracewick::trace
