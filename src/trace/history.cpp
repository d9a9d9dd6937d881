#include "trace/history.hpp"

#include <algorithm>
#include <cmath>

#include "trace/stretch_layout.hpp"

namespace tracewick::trace {
namespace {

/// Beyond any real figure, and small enough that the sums over a history do not overflow.
constexpr std::int64_t kMostInHistory = std::int64_t{1} << 52U;
constexpr Nanos kLongestHistory = 10 * kYear;
constexpr std::size_t kMostEntriesInARow = 64;

constexpr auto kSplitParts = {&SplitTimes::compile,     &SplitTimes::gc,   &SplitTimes::data,
                              &SplitTimes::collectives, &SplitTimes::sync, &SplitTimes::operators,
                              &SplitTimes::tracing};

void limit(std::int64_t& value, std::int64_t most = kMostInHistory) {
  value = std::clamp<std::int64_t>(value, 0, most);
}

void mend_groups(std::vector<GroupTime>& groups, std::size_t group_count, Nanos time) {
  groups.resize(std::min(groups.size(), kMostEntriesInARow));
  for (GroupTime& one : groups) {
    if (one.group >= group_count) one.group.reset();
    limit(one.calls);
    limit(one.blocked, time);
  }
}

void mend_stretch(Stretch& row, std::size_t name_count, std::size_t group_count) {
  limit(row.duration, std::min(row.time.length(), kLongestHistory));
  limit(row.first_step);
  limit(row.steps);
  limit(row.longest_step);
  limit(row.steady_steps, row.steps);
  limit(row.split_steps, row.steps);
  limit(row.longest, row.duration);
  for (Nanos* const time : {&row.shortest, &row.deviation, &row.typical}) limit(*time, row.longest);
  limit(row.split.time, row.duration);
  row.split.fit();
  if (row.gpu_busy) limit(*row.gpu_busy, row.duration);
  limit(row.gpu_communication, row.duration);
  limit(row.resident_bytes);
  limit(row.allocated_bytes);
  row.memory.mend();
  mend_groups(row.groups, group_count, row.duration);
  std::erase_if(row.names, [name_count](const NameCost& cost) { return cost.name >= name_count; });
  row.names.resize(std::min(row.names.size(), kMostEntriesInARow));
  for (NameCost& cost : row.names) {
    limit(cost.calls);
    limit(cost.total);
    limit(cost.self, cost.total);
  }
}

}  // namespace

void SplitTimes::take_out_tracing(SplitCosts costs) {
  limit(costs.python, std::max<Nanos>(0, python() - idle));
  limit(costs.operators, std::max<Nanos>(0, operators));
  limit(costs.data, std::max<Nanos>(0, data));
  operators -= costs.operators;
  data -= costs.data;
  tracing += costs.python + costs.operators + costs.data;
}

void SplitTimes::fit() {
  limit(time, kLongestHistory);
  Nanos rest = time;
  for (const auto part : kSplitParts) {
    limit(this->*part, rest);
    rest -= this->*part;
  }
  limit(idle, rest);
}

SplitTimes SplitTimes::scaled_to(Nanos other_time) const {
  if (time == other_time) return *this;
  SplitTimes scaled{.time = other_time};
  const double factor =
      static_cast<double>(other_time) / static_cast<double>(std::max<Nanos>(1, time));
  const auto scale = [&](Nanos SplitTimes::* part) {
    scaled.*part = std::llround(static_cast<double>(this->*part) * factor);
  };
  std::ranges::for_each(kSplitParts, scale);
  scale(&SplitTimes::idle);
  scaled.fit();
  return scaled;
}

Nanos median_of(const std::vector<StepBin>& bins) {
  double left = 0;
  for (const StepBin& bin : bins) left += static_cast<double>(bin.steps) / 2;
  for (const auto& [range, steps] : bins) {
    const double share = left / static_cast<double>(steps);
    if (share <= 1) return range.start + std::llround(share * static_cast<double>(range.length()));
    left -= static_cast<double>(steps);
  }
  return 0;
}

void History::mend(std::size_t group_count) {
  stretches.resize(std::min<std::size_t>(stretches.size(), 2 * (kStepsAlone + kMostStretches)));
  Nanos reached = kAllTime.start;
  for (Stretch& row : stretches) {
    row.time.start = std::max(row.time.start, reached);
    reached = row.time.end = std::max(row.time.start, row.time.end);
    mend_stretch(row, names.size(), group_count);
  }
  for (std::vector<StepBin>* const bins : {&step_times, &busy_times}) {
    for (StepBin& bin : *bins) {
      limit(bin.range.end);
      limit(bin.range.start, bin.range.end);
      limit(bin.steps, std::int64_t{1} << 40U);
    }
    std::erase_if(*bins, [](const StepBin& bin) { return bin.steps == 0; });
  }
  for (std::int64_t* const figure : {&steps, &slowest_step, &resident_bytes, &allocated_bytes}) {
    limit(*figure);
  }
  limit(gpu_busy, kLongestHistory);
  limit(steps_time, kLongestHistory);
  in_steps.end = std::max(in_steps.start, in_steps.end);
  slowest_time.end = std::max(slowest_time.start, slowest_time.end);
  limit(slowest_busy, slowest_time.length());
  split.fit();
  samples.mend();
  memory.mend();
  std::ranges::stable_sort(batches, {}, &Batch::step);
  for (Batch& batch : batches) limit(batch.elements);
  mend_groups(groups, group_count, kLongestHistory);
  std::erase_if(traffic, [&](const Traffic& one) { return one.example.group >= group_count; });
  for (Traffic& one : traffic) {
    limit(one.calls);
    limit(one.timed_calls, one.calls);
    limit(one.time, kLongestHistory);
  }
}

}  // namespace tracewick::trace
