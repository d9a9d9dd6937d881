#include "analysis/loop.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/table_types.hpp"
#include "trace/join.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis {
namespace {

bool exceeds(Nanos time, Nanos usual) {
  return time > usual &&
         static_cast<double>(time) >= trace::kSlowFactor * static_cast<double>(usual);
}

/// The parts of a split in the order of `TimeParts`, without idle time.
std::vector<Nanos> busy_parts(const trace::SplitTimes& split) {
  TimeParts parts = parts_of(split);
  parts.python_ns = split.python() - split.idle;
  std::vector<Nanos> times;
  trace::for_each_column(parts, [&times](Number time) { times.push_back(time.value_or(0)); });
  return times;
}

}  // namespace

Loop::Loop(const Input& input) : input_(input), row_{input.owner()} {
  row_.trains = input.process.steps.trains;
  row_.changes_thread = input.process.steps.change_threads;
  Nanos time = 0;
  std::int64_t count = 0;
  for (const trace::Stretch& row : input.history.rows) {
    row_.steps += row.steps;
    row_.steady_steps += row.steady_steps;
  }
  for (const trace::Stretch& row : input.history.after_warm_up()) {
    time += row.duration;
    count += row.steps;
  }
  if (count != 0) row_.mean_ns = time / count;

  if (!input.process.steps.list.empty()) add_listed_steps();
  // An outline has no sweep, so only the recorder knows if the longest step was just waiting for
  // work.
  const trace::History& stored = input.process.history;
  const auto has_idled = [&stored](const trace::Step& step) {
    return step.is_steady() && exceeds(step.host.length(), stored.slowest_busy);
  };
  const bool longest_only_idled = input.host.by_name.empty() && stored.split.idle != 0 &&
                                  stored.slowest_busy != 0 &&
                                  std::ranges::any_of(input.process.steps.list, has_idled);
  const bool lacks_idle_times =
      input.process.has_lost_events() && !input.process.history.busy_times.empty() &&
      std::ranges::any_of(input.history.rows, [](const auto& row) { return row.split.idle != 0; });
  if (!input.history.first_listed_step || lacks_idle_times || longest_only_idled)
    add_stored_steps();
  if (row_.slow_steps != 0) find_slowest_part();
}

Nanos Loop::usual_at(std::int64_t step, Nanos median) const {
  for (const ChangeRow& change : input_.changes) {
    if (step < change.step) return std::max(median, change.before_ns);
    if (step < change.step + change.steps) {
      return std::max({median, change.after_ns, change.kind == "drift" ? change.before_ns : 0});
    }
  }
  return median;
}

Nanos Loop::busy_time(std::size_t position) const {
  const std::vector<Nanos>& idle = input_.host.idle;
  return input_.process.steps.list[position].time.length() - (idle.empty() ? 0 : idle[position]);
}

void Loop::add_listed_steps() {
  const std::vector<trace::Step>& steps = input_.process.steps.list;
  const bool any_steady = std::ranges::any_of(steps, &trace::Step::is_steady);
  std::vector<Nanos> times;
  std::vector<Nanos> busy_times;
  std::size_t slowest = steps.size();
  for (std::size_t at = 0; at < steps.size(); ++at) {
    if (any_steady && !steps[at].is_steady()) continue;
    times.push_back(steps[at].time.length());
    busy_times.push_back(busy_time(at));
    if (slowest == steps.size() || busy_time(at) > busy_time(slowest)) slowest = at;
  }
  row_.median_ns = trace::median_of(std::move(times));
  row_.busy_median_ns = trace::median_of(std::move(busy_times));
  row_.slowest_ns = busy_time(slowest);
  row_.slowest_step = steps[slowest].number;
  row_.slowest_start_ns = steps[slowest].time.start;
  row_.slowest_duration_ns = steps[slowest].time.length();
  for (const std::size_t at : input_.host.slow.positions) {
    const Nanos usual = usual_at(steps[at].number, row_.busy_median_ns);
    if (!exceeds(busy_time(at), usual)) continue;
    slow_.push_back(at);
    row_.slow_excess_ns += busy_time(at) - usual;
  }
  row_.slow_steps = std::ssize(slow_);
}

void Loop::add_stored_steps() {
  const trace::History& stored = input_.process.history;
  const std::vector<trace::Step>& steps = input_.process.steps.list;
  if (stored.busy_times.empty()) {
    std::vector<Nanos> typical;
    typical.reserve(input_.history.rows.size());
    for (const trace::Stretch& row : input_.history.rows)
      typical.push_back(row.typical != 0 ? row.typical
                                         : row.duration / std::max<std::int64_t>(1, row.steps));
    row_.median_ns = row_.busy_median_ns = trace::median_of(std::move(typical));
    return;
  }
  row_.slowest_ns = stored.slowest_busy;
  row_.slowest_step = stored.slowest_step;
  row_.slowest_start_ns = stored.slowest_time.start;
  row_.slowest_duration_ns = stored.slowest_time.length();
  row_.busy_median_ns = std::min(median_of(stored.busy_times), row_.slowest_ns);
  if (!input_.history.first_listed_step) row_.median_ns = median_of(stored.step_times);

  // The histogram does not say when a step ran, so a step must be slow for every part of the run.
  Nanos usual = row_.busy_median_ns;
  for (const ChangeRow& change : input_.changes)
    usual = std::max({usual, change.before_ns, change.after_ns});
  row_.slow_steps = row_.slow_excess_ns = 0;
  for (const auto& [range, count] : stored.busy_times) {
    const Nanos time = std::min(range.start + (range.length() / 2), row_.slowest_ns);
    if (!exceeds(time, usual) || std::cmp_less(row_.steady_steps, trace::kFewestStepsForSlow))
      continue;
    row_.slow_steps += count;
    row_.slow_excess_ns += count * (time - usual);
  }
  if (stored.split.idle == 0) return;
  // A step without its events may only have idled.
  std::erase_if(slow_, [&](std::size_t at) {
    return steps[at].events == trace::StepEvents::kGone && steps[at].number != row_.slowest_step;
  });
}

void Loop::find_slowest_part() {
  const trace::Stretch* const own_row = input_.history.row_of(row_.slowest_step);
  if (own_row == nullptr) return;
  const std::vector<trace::Step>& steps = input_.process.steps.list;
  const auto listed = std::ranges::find(steps, row_.slowest_step, &trace::Step::number);
  trace::SplitTimes own;
  if (listed != steps.end())
    own = split_of_step(input_.process.steps, listed - steps.begin(), input_.host);
  // If the step's events are gone, its row stands in. The step still stands out there, unless the
  // row has many steps.
  const std::int64_t own_steps = own.time != 0 ? 1 : own_row->split_steps;
  if (own.time == 0 && own_steps != own_row->steps) return;
  const std::vector<Nanos> parts = busy_parts(own.time != 0 ? own : own_row->split);

  std::vector<std::vector<Nanos>> usual(parts.size());
  for (const trace::Stretch& row : input_.history.rows) {
    if (row.steady_steps == 0 || row.split_steps == 0) continue;
    const std::vector<Nanos> times = busy_parts(row.split);
    for (std::size_t at = 0; at < times.size(); ++at)
      usual[at].push_back(times[at] / row.split_steps);
  }
  if (usual.front().empty()) return;
  std::vector<Nanos> excesses(parts.size());
  for (std::size_t at = 0; at < parts.size(); ++at)
    excesses[at] = parts[at] - (own_steps * trace::median_of(std::move(usual[at])));
  const auto most = std::ranges::max_element(excesses);
  const Nanos whole = row_.slowest_ns - row_.busy_median_ns;
  if (own_steps > 1 && (*most < whole / 2 || *most > 2 * whole)) return;
  row_.slowest_part = trace::columns_of<TimeParts>()[most - excesses.begin()].name;
  row_.slowest_part_excess_ns =
      std::clamp<Nanos>(*most, 0, own_steps > 1 ? whole : row_.slowest_ns);
}

}  // namespace tracewick::analysis
