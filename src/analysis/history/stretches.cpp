#include "analysis/history/stretches.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "analysis/costliest_names.hpp"
#include "analysis/history/sampled_devices.hpp"
#include "analysis/launch_costs.hpp"
#include "trace/join.hpp"
#include "trace/merge_runs.hpp"
#include "trace/stretch_layout.hpp"

namespace tracewick::analysis {
namespace {

using trace::Interval;
using trace::NameCost;
using trace::Nanos;
using trace::Stretch;

constexpr Nanos kOneSecond = 1'000'000'000;

/// The position at which the last run of consecutive step numbers begins.
std::size_t start_of_last_run(const std::vector<trace::Step>& steps) {
  std::size_t first = steps.size() - 1;
  while (first > 0 && steps[first - 1].number + 1 == steps[first].number) --first;
  return first;
}

void add_rows_of_steps(std::span<const trace::Step> steps, std::int64_t skipped,
                       std::vector<Stretch>& rows) {
  const std::int64_t stride = trace::stride_for(skipped + std::ssize(steps));
  std::int64_t position = skipped;
  std::int64_t current = -1;
  for (const trace::Step& step : steps) {
    const std::int64_t number = trace::stretch_of(position++, stride);
    if (std::exchange(current, number) != number)
      rows.push_back({.first_step = step.number, .time = step.time});
    Stretch& row = rows.back();
    ++row.steps;
    row.time.end = std::max(row.time.end, step.time.end);
    row.duration += step.time.length();
  }
}

std::vector<Stretch> rows_of_time(const trace::Process& process) {
  std::vector<Stretch> rows;
  Nanos reached = process.time.start;
  const auto add = [&](Nanos end) {
    end = std::min(end, process.time.end);
    if (end <= reached) return;
    rows.push_back({.time = {reached, end}, .duration = end - reached});
    reached = end;
  };
  const std::vector<Stretch>& stored = process.history.stretches;
  for (const Stretch& row : stored) add(&row == &stored.back() ? process.time.end : row.time.end);
  const std::int64_t stride = trace::stride_for((process.time.length() / kOneSecond) + 1);
  while (process.time.length() > 0 && reached < process.time.end) {
    const Nanos length = std::ssize(rows) < trace::kStepsAlone ? kOneSecond : stride * kOneSecond;
    add(reached + std::min(length, process.time.end - reached));
  }
  return rows;
}

/// The row whose time holds `time`, or null.
Stretch* row_at(std::vector<Stretch>& rows, Nanos time) {
  const auto row =
      std::ranges::upper_bound(rows, time, {}, [](const Stretch& one) { return one.time.end; });
  return row != rows.end() && row->time.contains(time) ? &*row : nullptr;
}

trace::GroupTime& entry_for(Stretch& row, std::optional<std::uint32_t> group) {
  const auto found = std::ranges::find(row.groups, group, &trace::GroupTime::group);
  return found != row.groups.end() ? *found : row.groups.emplace_back(group);
}

void add_cost(Stretch& row, const NameCost& cost) {
  const auto found = std::ranges::find(row.names, cost.name, &NameCost::name);
  if (found == row.names.end()) return row.names.push_back(cost);
  *found = {cost.name, found->calls + cost.calls, found->self + cost.self,
            found->total + cost.total};
}

/// The recorder's figures for `time`. Its rows end where the report's do, unless the two found
/// different steps. Then each row contributes in proportion to its overlap.
Stretch stored_within(std::span<const Stretch> stored, Interval time) {
  Stretch sum;
  bool is_split_whole = true;
  double split_steps = 0;
  for (auto row = std::ranges::upper_bound(stored, time.start, {},
                                           [](const Stretch& one) { return one.time.end; });
       row != stored.end() && row->time.start < time.end; ++row) {
    if (row->time.shared_with(time) == 0) continue;
    const double share =
        static_cast<double>(row->time.shared_with(time)) / static_cast<double>(row->time.length());
    const double earlier =
        static_cast<double>(row->time.shared_with({row->time.start, time.start})) /
        static_cast<double>(row->time.length());
    // Rounded so that the parts of a row add up to it.
    const auto part = [share, earlier](std::int64_t all) {
      return std::llround((earlier + share) * static_cast<double>(all)) -
             std::llround(earlier * static_cast<double>(all));
    };
    trace::SplitTimes split = row->split.scaled_to(part(row->split.time));
    trace::join(sum.split, split);
    is_split_whole = is_split_whole && row->split.time == row->duration;
    split_steps += share * static_cast<double>(row->split_steps);
    if (row->gpu_busy) sum.gpu_busy = sum.gpu_busy.value_or(0) + part(*row->gpu_busy);
    sum.gpu_communication += part(row->gpu_communication);
    sum.resident_bytes = std::max(sum.resident_bytes, row->resident_bytes);
    sum.allocated_bytes = std::max(sum.allocated_bytes, row->allocated_bytes);
    sum.memory.cover(row->memory);
    for (const trace::GroupTime& group : row->groups) {
      entry_for(sum, group.group).calls += part(group.calls);
      entry_for(sum, group.group).blocked += part(group.blocked);
    }
    for (const NameCost& cost : row->names)
      add_cost(sum, {cost.name, part(cost.calls), part(cost.self), part(cost.total)});
  }
  sum.duration = is_split_whole ? sum.split.time : 0;
  sum.split_steps = std::llround(split_steps);
  return sum;
}

class Filler {
 public:
  Filler(const trace::Part& part, const trace::Process& process, const HostSweep& host,
         Stretches& result)
      : part_(part), process_(process), host_(host), result_(result), rows_(result.rows) {
    const trace::Track* const loop = process.loop_thread();
    events_from_ = std::max(loop == nullptr ? trace::kAllTime.start : loop->complete_from,
                            process.communication.complete_from);
    result_.names = process.history.names;
    for (const trace::Name& name : result_.names) positions_.emplace(name, positions_.size());
  }

  void add_listed_steps(std::size_t first) {
    const std::vector<trace::Step>& steps = process_.steps.list;
    auto row = rows_.end();
    for (std::size_t left = steps.size() - first; left > 0;) left -= (--row)->steps;
    for (; row != rows_.end(); first += row->steps, ++row) {
      const Stretch stored =
          stored_within(process_.history.stretches,
                        {steps[first].host.start, steps[first + row->steps - 1].host.end});
      for (std::int64_t each = 0; each < row->steps; ++each) add_split(*row, first + each);
      take_stored(*row, stored);
      add_spread(*row, first);
    }
  }

  void add_times() {
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      Stretch& row = rows_[at];
      if (host_.runs_python && at < host_.by_step.size() && host_.held.covers(row.time)) {
        row.split = split_of(host_.by_step[at], row.duration);
        row.split.idle = std::min(host_.idle[at], row.split.python());
      }
      take_stored(row, stored_within(process_.history.stretches, row.time));
    }
  }

  void add_host_names() {
    for (std::size_t at = 0; at < host_.costliest.size(); ++at) {
      for (NameCost cost : host_.costliest[at]) {
        cost.name = position_of(cost.name);
        add_cost(rows_[at], cost);
      }
    }
  }

  /// For a trace without the recorder's sums.
  void add_collectives() {
    Nanos counted_until = trace::kAllTime.start;
    for (const trace::Collective& call : process_.communication.collectives) {
      Stretch* const row = row_at(rows_, call.call.start);
      if (row == nullptr) continue;
      trace::GroupTime& entry = entry_for(*row, call.group);
      ++entry.calls;
      const Nanos end = call.on_device ? call.call.start : call.end.value_or(call.call.start);
      if (end <= counted_until) continue;
      entry.blocked += host_.blocked.within({std::max(call.call.start, counted_until), end});
      counted_until = end;
    }
  }

  void add_device_work(const trace::gpu::DeviceWork& work) {
    std::vector<const trace::gpu::Work*> all;
    for (const trace::gpu::Device& device : work.devices)
      all.insert(all.end(), device.work.begin(), device.work.end());
    trace::merge_runs(all, [](const trace::gpu::Work* item) { return item->time.start; });
    add_busy_time(all, work.complete_from);
    estimate_busy_times(work, process_.steps, rows_);
    const std::size_t in_ring = all.size();
    for (const trace::gpu::Work& item : work.in_snapshots) all.push_back(&item);
    add_kernels(std::span(all).first(in_ring));
    add_kernels(std::span(all).subspan(in_ring));
  }

  /// The recorder's split counts full-queue waits and the capture's cost as operator time. This
  /// moves them to `sync` and `tracing`.
  void add_overwritten_launches(const trace::gpu::Activity& gpu) {
    const bool is_all_stored = !result_.first_listed_step;
    if (!is_all_stored && events_from_ == trace::kAllTime.start) return;
    const LaunchCosts costs = launch_costs_of_a_step(process_, gpu.work, gpu.launches);
    for (Stretch& row : rows_) {
      if (!is_all_stored && row.time.start >= events_from_) break;
      const Nanos waited = std::clamp<Nanos>(costs.full_queue * row.split_steps, 0,
                                             std::max<Nanos>(0, row.split.operators));
      row.split.operators -= waited;
      row.split.sync += waited;
      row.split.take_out_tracing({.operators = costs.capture * row.split_steps});
    }
  }

 private:
  std::uint32_t position_of(trace::NameId id) {
    const auto [known, is_new] = by_id_.try_emplace(id);
    if (!is_new) return known->second;
    const auto [entry, is_unseen] = positions_.try_emplace(part_.names[id], result_.names.size());
    if (is_unseen) result_.names.push_back(entry->first);
    return known->second = entry->second;
  }

  /// A step that only a snapshot has kept is slower than most, and would bias the mean.
  void add_split(Stretch& row, std::size_t position) const {
    if (process_.steps.list[position].events != trace::StepEvents::kWhole) return;
    trace::SplitTimes split = split_of_step(process_.steps, position, host_);
    trace::join(row.split, split);
    row.split_steps += position < host_.by_step.size() ? 1 : 0;
  }

  void take_stored(Stretch& row, Stretch stored) const {
    row.gpu_busy =
        stored.gpu_busy ? std::optional(std::min(*stored.gpu_busy, row.duration)) : std::nullopt;
    row.gpu_communication = std::min(stored.gpu_communication, row.duration);
    row.resident_bytes = stored.resident_bytes;
    row.allocated_bytes = stored.allocated_bytes;
    row.memory = std::move(stored.memory);
    row.groups = std::move(stored.groups);
    row.names = std::move(stored.names);
    if (stored.split.time == 0 ||
        (row.time.start >= events_from_ && (row.steps != 0 || row.split.time != 0)))
      return;
    const bool is_whole = stored.duration != 0;
    row.split =
        stored.split.scaled_to(is_whole ? row.duration : std::min(row.duration, stored.split.time));
    row.split_steps = is_whole ? row.steps : std::min(stored.split_steps, row.steps);
  }

  void add_spread(Stretch& row, std::size_t first) const {
    const bool has_idle_times = !host_.idle.empty() && row.time.start >= events_from_;
    const auto count = static_cast<double>(row.steps);
    const double mean = static_cast<double>(row.duration) / count;
    double squares = 0;
    double logarithms = 0;
    row.shortest = row.duration;
    row.longest_step = row.first_step;
    for (std::size_t at = first; at < first + row.steps; ++at) {
      const trace::Step& step = process_.steps.list[at];
      const Nanos time = step.time.length();
      row.shortest = std::min(row.shortest, time);
      if (time > row.longest)
        std::tie(row.longest, row.longest_step) = std::pair(time, step.number);
      squares += (static_cast<double>(time) - mean) * (static_cast<double>(time) - mean);
      if (!step.is_steady()) continue;
      ++row.steady_steps;
      logarithms += std::log(
          std::max(1.0, static_cast<double>(time - (has_idle_times ? host_.idle[at] : 0))));
    }
    row.deviation = std::llround(std::sqrt(squares / count));
    if (row.steady_steps == 0) return;
    row.typical = std::llround(std::exp(logarithms / static_cast<double>(row.steady_steps)));
    row.typical = std::min(row.typical, row.longest);
    if (has_idle_times || row.split.idle == 0) return;
    // Only the recorder knew how long each of these steps idled.
    const std::vector<Stretch>& stored = process_.history.stretches;
    const auto same =
        std::ranges::lower_bound(stored, row.first_step + 1, {}, &Stretch::first_step);
    row.typical = same == stored.begin() ? 0 : std::min(std::prev(same)->typical, row.longest);
  }

  void add_busy_time(std::span<const trace::gpu::Work* const> all, Nanos complete_from) {
    const auto first = std::ranges::lower_bound(rows_, complete_from, {},
                                                [](const Stretch& row) { return row.time.start; });
    for (Stretch& row : std::ranges::subrange(first, rows_.end())) {
      row.gpu_busy = 0;
      row.gpu_communication = 0;
    }
    auto current = first;
    Nanos busy_until = trace::kAllTime.start;
    Nanos communicating_until = trace::kAllTime.start;
    for (const trace::gpu::Work* const item : all) {
      const Interval busy{std::max(item->time.start, busy_until), item->time.end};
      Interval communicating{std::max(item->time.start, communicating_until), item->time.start};
      if (item->kind == trace::gpu::WorkKind::kCommunication) communicating.end = item->time.end;
      busy_until = std::max(busy_until, busy.end);
      communicating_until = std::max(communicating_until, communicating.end);
      while (current != rows_.end() && current->time.end <= item->time.start) ++current;
      for (auto row = current; row != rows_.end() && row->time.start < item->time.end; ++row) {
        row->gpu_busy =
            std::min(row->gpu_busy.value_or(0) + busy.shared_with(row->time), row->duration);
        row->gpu_communication += communicating.shared_with(row->time);
      }
    }
  }

  void add_kernels(std::span<const trace::gpu::Work* const> all) {
    std::vector<NameCost> sums(part_.names.size());
    std::vector<trace::NameId> seen;
    Stretch* row = nullptr;
    const auto end_row = [&] {
      std::vector<NameCost> costs;
      costs.reserve(seen.size());
      for (const trace::NameId id : std::exchange(seen, {}))
        costs.push_back(std::exchange(sums[id], {}));
      keep_costliest(costs, {}, part_.names, [](const NameCost& /*cost*/) { return false; });
      for (NameCost& cost : costs) {
        cost.name = position_of(cost.name);
        add_cost(*row, cost);
      }
    };
    for (const trace::gpu::Work* const item : all) {
      if (item->kind == trace::gpu::WorkKind::kCopy) continue;
      if (row == nullptr || !row->time.contains(item->time.start)) {
        end_row();
        row = row_at(rows_, item->time.start);
      }
      if (row == nullptr) continue;
      NameCost& sum = sums[item->name];
      if (sum.calls == 0) seen.push_back(item->name);
      sum = {item->name, sum.calls + 1, sum.self + item->time.length(),
             sum.total + item->time.length()};
    }
    end_row();
  }

  const trace::Part& part_;
  const trace::Process& process_;
  const HostSweep& host_;
  Stretches& result_;
  std::vector<Stretch>& rows_;
  Nanos events_from_;  // From here on the trace has all that the split needs.
  std::unordered_map<trace::Name, std::uint32_t, trace::NameHash> positions_;
  std::unordered_map<trace::NameId, std::uint32_t> by_id_;
};

}  // namespace

trace::SplitTimes split_of(const Shares& shares, Nanos duration) {
  trace::SplitTimes split{duration,           shares.data, shares.operators, shares.sync,
                          shares.collectives, shares.gc,   shares.compile};
  // Autograd's threads can only explain time in which the loop's thread did nothing else.
  split.compile += std::min(split.python(), shares.compile_elsewhere);
  split.sync += std::min(split.python(), shares.sync_elsewhere);
  split.operators += std::min(split.python(), shares.backward_elsewhere);
  split.take_out_tracing(shares.tracing);
  return split;
}

bool has_split(const trace::Steps& steps, std::size_t position, const HostSweep& host) {
  return steps.list[position].events != trace::StepEvents::kGone && !steps.change_threads &&
         position < host.by_step.size();
}

trace::SplitTimes split_of_step(const trace::Steps& steps, std::size_t position,
                                const HostSweep& host) {
  if (!has_split(steps, position, host)) return {};
  const trace::Step& step = steps.list[position];
  trace::SplitTimes split = split_of(host.by_step[position], step.time.length());
  // Once the host has left its last step, that step only waits for its GPU work.
  split.sync +=
      std::min(split.python(), step.time.shared_with({steps.list.back().host.end, step.time.end}));
  if (!host.idle.empty()) split.idle = std::min(split.python(), host.idle[position]);
  return split;
}

Stretches Stretches::laid_out(const trace::Process& process) {
  const trace::History& stored = process.history;
  const std::vector<trace::Step>& steps = process.steps.list;
  if (stored.steps_were_overwritten && stored.steps != 0) return {stored.stretches};
  if (steps.empty()) return {rows_of_time(process)};

  const std::size_t first = stored.steps_were_overwritten ? start_of_last_run(steps) : 0;
  Stretches result{.first_listed_step = first};
  const std::int64_t skipped = stored.steps_were_overwritten
                                   ? std::clamp<std::int64_t>(steps[first].number, 0, 1LL << 50)
                                   : 0;
  if (skipped != 0) {
    // A recording without a history tells no more of its first steps than their number.
    const Interval time{std::min(process.time.start, steps[first].time.start),
                        steps[first].time.start};
    result.rows.push_back({.steps = skipped, .time = time, .duration = time.length()});
  }
  add_rows_of_steps(std::span(steps).subspan(first), skipped, result.rows);
  return result;
}

void Stretches::fill(const trace::Part& part, const trace::Process& process, const HostSweep& host,
                     const trace::gpu::Activity* gpu) {
  Filler filler(part, process, host, *this);
  if (first_listed_step) {
    filler.add_listed_steps(*first_listed_step);
  } else if (!rows.empty() && rows.front().steps == 0) {
    filler.add_times();
  }
  filler.add_host_names();
  if (process.history.stretches.empty()) filler.add_collectives();
  if (gpu == nullptr) return;
  filler.add_device_work(gpu->work);
  filler.add_overwritten_launches(*gpu);
}

std::span<const Stretch> Stretches::after_warm_up() const {
  std::span<const Stretch> rest = rows;
  // The first row may also be that of steps of which nothing is known.
  while (!rest.empty() && rest.front().steps != 0 && rest.front().steady_steps == 0 &&
         std::cmp_less(rows.size() - rest.size(), trace::kMostWarmUpSteps)) {
    rest = rest.subspan(1);
  }
  return rest;
}

const Stretch* Stretches::row_of(std::int64_t step) const {
  const auto row = std::ranges::find_if(rows, [step](const Stretch& one) {
    return step >= one.first_step && step - one.first_step < one.steps;
  });
  return row == rows.end() ? nullptr : &*row;
}

void Stretches::drop_cheaper_names() {
  std::vector<bool> is_users;
  is_users.reserve(names.size());
  for (const trace::Name& name : names) is_users.push_back(meaning_of(name).is_users());
  std::map<std::uint32_t, std::uint32_t> positions;
  std::vector<trace::Name> kept;
  for (Stretch& row : rows) {
    keep_costliest(row.names, {.by_self_time = 4, .users_by_total_time = 4, .kernels = 2}, names,
                   [&is_users](const NameCost& cost) { return is_users[cost.name]; });
    row.names.shrink_to_fit();
    for (NameCost& cost : row.names) {
      const auto [position, is_new] = positions.try_emplace(cost.name, kept.size());
      if (is_new) kept.push_back(names[cost.name]);
      cost.name = position->second;
    }
  }
  names = std::move(kept);
}

}  // namespace tracewick::analysis
