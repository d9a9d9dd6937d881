#include "analysis/history/first_step.hpp"

#include <tuple>

namespace tracewick::analysis {
namespace {

/// How many rows of a side may hold the change. A cut keeps some distance from the run's ends, so
/// the change may lie well inside a short side.
std::size_t reach(Rows side, std::size_t least) {
  constexpr std::int64_t kShortSide = 20;
  return sum_of(side, &Stretch::steps) > kShortSide ? least : std::max(least, side.size() / 2);
}

}  // namespace

std::pair<std::int64_t, Nanos> first_changed_step(Rows before, Rows after,
                                                  std::span<const trace::Step> steps) {
  const auto level = [](Rows rows) {
    std::vector<double> values;
    for (const Stretch& row : rows) values.push_back(std::log(as_real(row.typical)));
    return trace::median_of(std::move(values));
  };
  const double old_level = level(before);
  const double new_level = level(after);
  const auto share_changed = [&](Nanos time) {
    return std::clamp(
        (std::log(std::max(1.0, as_real(time))) - old_level) / (new_level - old_level), 0.0, 1.0);
  };
  const Stretch& last = before.back();
  const Stretch& next = after.front();
  const auto start_of = [](const trace::Step& step) { return step.time.start; };
  if (!steps.empty() && last.split.idle + next.split.idle == 0) {
    // Picks the step that maximises the cumulative sum of how far the later steps are past the
    // midpoint of the two levels.
    auto best = std::ranges::lower_bound(steps, after[reach(after, 1)].time.start, {}, start_of);
    const Nanos earliest = before[before.size() - reach(before, 2)].time.start;
    double leaning = 0;
    double most = 0;
    for (auto step = best; step != steps.begin() && step[-1].time.start >= earliest;) {
      leaning += share_changed((--step)->time.length()) - 0.5;
      if (leaning > most) std::tie(most, best) = std::pair(leaning, step);
    }
    if (best != steps.end()) return {best->number, best->time.start};
  }
  const std::int64_t early = std::llround(share_changed(last.typical) * as_real(last.steps));
  const std::int64_t late = std::llround((1 - share_changed(next.typical)) * as_real(next.steps));
  const Stretch& row = early > late ? last : next;
  const std::int64_t unchanged = early > late ? last.steps - early : late;
  const Nanos offset = std::llround(as_real(unchanged) * std::exp(old_level));
  return {row.first_step + unchanged, row.time.start + std::min(offset, row.duration)};
}

std::pair<std::int64_t, Nanos> first_odd_step(Rows before, Rows after, std::size_t size,
                                              const ChangeRow& change) {
  const Nanos usual =
      std::ranges::max(before.first(before.size() - size), {}, &Stretch::longest).longest;
  if (change.after_ns > change.before_ns) {
    for (const Stretch& row : Rows(&before[before.size() - size], 2 * size)) {
      if (row.longest > usual + (change.after_ns - change.before_ns))
        return {row.longest_step, row.time.start};
    }
  }
  return {after.front().first_step, after.front().time.start};
}

}  // namespace tracewick::analysis
