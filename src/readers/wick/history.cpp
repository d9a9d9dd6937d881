#include "readers/wick/history.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <span>
#include <unordered_map>

#include "readers/wick/sparse_streams.hpp"

namespace tracewick::readers::wick {
namespace {

using format::StretchFigures;
using format::Ticks;
using trace::Nanos;
using GroupPositions = std::map<std::uint32_t, std::uint32_t>;

/// Rounds and clamps a value, since a damaged file can hold any number, or NaN.
std::int64_t whole_number(double value) {
  return value > 0 ? std::llround(std::min(value, 0x1p60)) : 0;
}

/// Turns durations into nanoseconds at the counter's mean rate between two moments.
class Rate {
 public:
  /// A rate of 1, for values that are already in nanoseconds.
  Rate() = default;
  Rate(const ClockMap& clock, Ticks start, Ticks end)
      : nanos_per_tick_(static_cast<double>(clock(end) - clock(start)) /
                        static_cast<double>(std::max<Ticks>(1, end - start))) {}

  Nanos operator()(auto ticks) const {
    return whole_number(static_cast<double>(ticks) * nanos_per_tick_);
  }

 private:
  double nanos_per_tick_ = 1;
};

trace::SplitTimes split_from(const format::Split& stored, const format::SplitCosts& costs,
                             const format::DeviceTimes& device, const Rate& nanos, bool trains) {
  trace::SplitTimes split{.time = nanos(stored.time),
                          .data = nanos(stored.data),
                          .operators = nanos(stored.operators),
                          .collectives = nanos(stored.collectives),
                          .gc = nanos(stored.gc),
                          .compile = nanos(stored.compile),
                          .idle = trains ? 0 : nanos(stored.idle)};
  split.fit();
  split.take_out_tracing({nanos(costs.python), nanos(costs.operators), nanos(costs.data)});
  const Nanos in_python = std::clamp<Nanos>(device.wait_in_python_ns, 0, split.python());
  const Nanos in_operators = std::clamp<Nanos>(device.wait_in_operators_ns, 0, split.operators);
  split.operators -= in_operators;
  split.sync = in_python + in_operators;
  return split;
}

std::vector<trace::GroupTime> groups_from(std::span<const format::GroupTime> stored,
                                          const GroupPositions& positions, const Rate& nanos) {
  std::vector<trace::GroupTime> groups;
  for (const format::GroupTime& one : stored) {
    if (one.calls == 0 && one.blocked == 0) continue;
    const auto found = positions.find(one.group);
    groups.push_back({found == positions.end() ? std::nullopt : std::optional(found->second),
                      static_cast<std::int64_t>(one.calls), nanos(one.blocked)});
  }
  return groups;
}

std::vector<trace::NameCost> names_from(const StretchFigures& row, const Rate& nanos) {
  std::vector<trace::NameCost> names;
  const auto add = [&names](std::span<const format::NameCost> costs, const auto& to_nanos) {
    for (const auto& [name, calls, self, total] : costs) {
      if (total == 0) continue;
      // A user's function may be in both lists, and one of them may have missed some of its time.
      auto known = std::ranges::find(names, name, &trace::NameCost::name);
      if (known == names.end()) known = names.insert(known, {name});
      *known = {name, std::max(known->calls, whole_number(calls)),
                std::max(known->self, to_nanos(self)), std::max(known->total, to_nanos(total))};
    }
  };
  add(row.by_self_time, nanos);
  add(row.users_by_total_time, nanos);
  add(row.kernels, whole_number);
  return names;
}

trace::MemoryFigures memory_from(const format::MemoryFigures& stored) {
  trace::MemoryFigures memory{stored.limit_bytes, stored.free_bytes, stored.with_workers_bytes,
                              stored.mapped_bytes};
  std::int64_t device = 0;
  for (const auto& [allocated, reserved, peak, retries, capacity] : stored.gpus) {
    if (peak != 0) memory.gpus.push_back({device, allocated, reserved, peak, retries, capacity});
    ++device;
  }
  return memory;
}

trace::Stretch stretch_from(const StretchFigures& row, const format::ProgressFigures& progress,
                            const ClockMap& clock, const GroupPositions& groups) {
  const Rate nanos(clock, row.start, row.end);
  trace::Stretch stretch{
      .time = {clock(row.start), clock(row.end)},
      .split = split_from(row.split, row.costs, row.device, nanos, progress.trains != 0),
      .gpu_communication = row.device.communication_ns,
      .resident_bytes = row.resident_bytes,
      .allocated_bytes = row.allocated_bytes,
      .groups = groups_from(row.groups, groups, nanos),
      .names = names_from(row, nanos),
      .memory = memory_from(row.memory)};
  stretch.duration = stretch.time.length();
  if (row.split.time >= row.end - row.start)
    stretch.split = stretch.split.scaled_to(stretch.duration);
  if (progress.device.busy_ns != 0) stretch.gpu_busy = row.device.busy_ns;
  if (row.steps <= 0) return stretch;

  stretch.first_step = progress.first_step + row.first;
  stretch.steps = row.steps;
  stretch.steady_steps = row.steady_steps;
  stretch.split_steps = row.split_steps;
  stretch.shortest = row.steps == 1 ? stretch.duration : nanos(row.shortest);
  stretch.longest = row.steps == 1 ? stretch.duration : nanos(row.longest);
  stretch.longest_step = progress.first_step + row.longest_step;
  const auto count = static_cast<double>(row.steps);
  const double mean = static_cast<double>(row.end - row.start) / count;
  stretch.deviation = nanos(std::sqrt(std::max(0.0, (row.sum_of_squares / count) - (mean * mean))));
  if (row.steady_steps > 0)
    stretch.typical =
        nanos(std::exp(row.sum_of_logarithms / static_cast<double>(row.steady_steps)));
  return stretch;
}

std::vector<trace::StepBin> bins_from(const format::Histogram& stored, const Rate& nanos) {
  std::vector<trace::StepBin> bins;
  for (std::size_t bin = 0; bin < stored.counts.size(); ++bin) {
    if (stored.counts[bin] == 0) continue;
    bins.push_back(
        {{nanos(format::Histogram::start_of(bin)), nanos(format::Histogram::start_of(bin + 1))},
         stored.counts[bin]});
  }
  return bins;
}

std::vector<trace::Traffic> traffic_from(const format::ProgressFigures& progress,
                                         const GroupPositions& groups, const Rate& nanos) {
  const auto known = [](std::int64_t bytes) {
    return bytes < 0 ? std::nullopt : std::optional(bytes);
  };
  std::vector<trace::Traffic> all;
  for (const format::TrafficTotals& one : progress.traffic) {
    const auto group = groups.find(one.group);
    if (one.calls == 0 || group == groups.end() ||
        one.kind > static_cast<unsigned>(trace::CollectiveKind::kReceive)) {
      continue;
    }
    all.push_back({{.kind = static_cast<trace::CollectiveKind>(one.kind),
                    .group = group->second,
                    .input_bytes = known(one.input_bytes),
                    .output_bytes = known(one.output_bytes)},
                   static_cast<std::int64_t>(one.calls),
                   static_cast<std::int64_t>(one.timed_calls),
                   nanos(one.time)});
  }
  return all;
}

/// Adds an empty row where rows are missing, because they were damaged or read during a merge.
void fill_gap(std::vector<trace::Stretch>& rows, std::int64_t first_step, Nanos start,
              std::int64_t next_step, Nanos end) {
  if (!rows.empty()) {
    first_step = rows.back().first_step + rows.back().steps;
    start = rows.back().time.end;
  }
  if (next_step <= first_step || end <= start) return;
  rows.push_back({.first_step = first_step,
                  .steps = next_step - first_step,
                  .time = {start, end},
                  .duration = end - start});
}

}  // namespace

bool HistoryRecords::add(unsigned type, std::string_view payload) {
  using format::take;
  if (type == format::Progress::kType) {
    edition_ = take<format::Progress>(payload).value_or(format::Progress{}).edition;
    if (const auto figures = format::take_at_least<format::ProgressFigures>(
            payload, offsetof(format::ProgressFigures, costs)))
      progress_ = std::make_unique<format::ProgressFigures>(*figures);
  } else if (type == format::HistoryRecord::kType) {
    const std::uint32_t edition =
        take<format::HistoryRecord>(payload).value_or(format::HistoryRecord{}).edition;
    const auto row =
        format::take_at_least<StretchFigures>(payload, offsetof(StretchFigures, memory));
    if (edition != 0 && row) rows_.emplace_back(edition, *row);
  } else {
    return false;
  }
  return true;
}

std::vector<const StretchFigures*> HistoryRecords::rows_in_order() const {
  std::vector<const StretchFigures*> rows;
  for (const auto& [edition, row] : rows_) {
    const bool is_begun = progress_->steps == 0 ? row.end > row.start : row.steps > 0;
    if (edition == edition_ && is_begun && row.start <= row.end) rows.push_back(&row);
  }
  std::ranges::sort(rows, {},
                    [](const StretchFigures* row) { return std::pair(row->first, ~row->end); });
  Ticks reached = 0;
  std::erase_if(rows, [&reached](const StretchFigures* row) {
    if (row->start < reached) return true;
    reached = row->end;
    return false;
  });
  return rows;
}

trace::History HistoryRecords::resolve(const ClockMap& clock, Ticks process_end,
                                       const GroupPositions& groups) const {
  if (!progress_) return {};
  const format::ProgressFigures& progress = *progress_;
  const Rate nanos(clock, clock.first_sample(), process_end);
  const Rate unchanged;
  const auto gaps_from = [&](const format::GapTotals& gaps) {
    const Ticks open =
        gaps.open_since == 0 ? 0 : process_end - std::min(process_end, gaps.open_since);
    return trace::GapTotals{whole_number(static_cast<double>(gaps.count)),
                            nanos(gaps.ended + open)};
  };
  trace::History history{
      .steps = progress.steps,
      .in_steps = {clock(progress.first_step_start), clock(progress.last_step_end)},
      .steps_time = progress.steps_ns,
      .step_times = bins_from(progress.steady_steps, nanos),
      .busy_times = bins_from(progress.steady_steps_without_idling, nanos),
      .slowest_step = progress.first_step + progress.slowest_step,
      .slowest_time = {clock(progress.slowest_start), clock(progress.slowest_end)},
      .slowest_busy = nanos(progress.slowest),
      .split = split_from(progress.split, progress.costs, progress.device, unchanged,
                          progress.trains != 0),
      .gpu_busy = progress.device.busy_ns,
      .groups = groups_from(progress.groups, groups, unchanged),
      .traffic = traffic_from(progress, groups, nanos),
      .pauses = gaps_from(progress.pauses),
      .without_operators = gaps_from(progress.without_operators),
      .resident_bytes = progress.resident_bytes,
      .allocated_bytes = progress.allocated_bytes};
  if (progress.slowest == progress.slowest_end - progress.slowest_start)
    history.slowest_busy = history.slowest_time.length();
  for (const StretchFigures* const row : rows_in_order()) {
    trace::Stretch stretch = stretch_from(*row, progress, clock, groups);
    if (stretch.steps != 0) {
      fill_gap(history.stretches, progress.first_step, history.in_steps.start, stretch.first_step,
               stretch.time.start);
    }
    history.stretches.push_back(std::move(stretch));
  }
  return history;
}

void resolve_names(trace::History& history, const NameMap& ids, const trace::Names& names) {
  std::unordered_map<trace::NameId, std::uint32_t> positions;
  for (trace::Stretch& stretch : history.stretches) {
    std::erase_if(stretch.names,
                  [&](const auto& cost) { return ids[cost.name] == ids.calibration(); });
    for (trace::NameCost& cost : stretch.names) {
      const auto [position, is_new] = positions.try_emplace(ids[cost.name], history.names.size());
      if (is_new) history.names.push_back(names[position->first]);
      cost.name = position->second;
    }
  }
}

}  // namespace tracewick::readers::wick
