#include "recorder/stretch_rows.hpp"

#include <algorithm>
#include <utility>

#include "trace/stretch_layout.hpp"

namespace tracewick::recorder {
namespace {

using format::NameCost;
using format::StretchFigures;

/// One for the next row, and one in which to merge two.
constexpr std::size_t kSpareRows = 2;

/// The `edition` field of the `HistoryRecord` that lies just before `row`.
std::uint32_t* edition_of(StretchFigures& row) {
  return reinterpret_cast<std::uint32_t*>(&row) - 1;
}

template <std::size_t kSize>
void merge_costs(std::array<NameCost, kSize>& into, std::array<NameCost, kSize> from,
                 float NameCost::* key) {
  for (NameCost& kept : into) {
    const auto same = std::ranges::find(from, kept.name, &NameCost::name);
    if (same == from.end()) continue;
    kept = {kept.name, kept.calls + same->calls, kept.self + same->self, kept.total + same->total};
    *same = {};
  }
  for (const NameCost& cost : from) offer(into, cost, key);
}

StretchFigures merged(StretchFigures row, const StretchFigures& next) {
  row.steps += next.steps;
  row.end = next.end;
  row.end_ns = next.end_ns;
  row.shortest = std::min(row.shortest, next.shortest);
  if (next.longest > row.longest) {
    row.longest = next.longest;
    row.longest_step = next.longest_step;
  }
  row.sum_of_squares += next.sum_of_squares;
  row.steady_steps += next.steady_steps;
  row.sum_of_logarithms += next.sum_of_logarithms;
  row.split_steps += next.split_steps;
  add(row.split, next.split);
  add(row.costs, next.costs);
  add(row.device, next.device);
  row.resident_bytes = std::max(row.resident_bytes, next.resident_bytes);
  row.allocated_bytes = std::max(row.allocated_bytes, next.allocated_bytes);
  add(row.memory, next.memory);
  for (const format::GroupTime& group : next.groups) add(row.groups, group);
  merge_costs(row.by_self_time, next.by_self_time, &NameCost::self);
  merge_costs(row.users_by_total_time, next.users_by_total_time, &NameCost::total);
  merge_costs(row.kernels, next.kernels, &NameCost::total);
  return row;
}

}  // namespace

void add(format::Split& sum, const format::Split& more) {
  sum.operators += more.operators;
  sum.collectives += more.collectives;
  sum.data += more.data;
  sum.gc += more.gc;
  sum.compile += more.compile;
  sum.idle += more.idle;
  sum.time += more.time;
}

void add(format::SplitCosts& sum, const format::SplitCosts& more) {
  sum.python += more.python;
  sum.operators += more.operators;
  sum.data += more.data;
}

void add(format::DeviceTimes& sum, const format::DeviceTimes& more) {
  sum.busy_ns += more.busy_ns;
  sum.communication_ns += more.communication_ns;
  sum.wait_in_operators_ns += more.wait_in_operators_ns;
  sum.wait_in_python_ns += more.wait_in_python_ns;
}

void add(format::MemoryFigures& extremes, const format::MemoryFigures& more) {
  using format::GpuMemory;
  if (more.limit_bytes != 0) extremes.limit_bytes = more.limit_bytes;
  if (more.free_bytes != 0 && (extremes.free_bytes == 0 || more.free_bytes < extremes.free_bytes))
    extremes.free_bytes = more.free_bytes;
  extremes.mapped_bytes = std::max(extremes.mapped_bytes, more.mapped_bytes);
  extremes.with_workers_bytes = std::max(extremes.with_workers_bytes, more.with_workers_bytes);
  for (std::size_t at = 0; at < more.gpus.size(); ++at) {
    if (more.gpus[at].peak_bytes == 0) continue;
    for (const auto figure :
         {&GpuMemory::allocated_bytes, &GpuMemory::reserved_bytes, &GpuMemory::peak_bytes,
          &GpuMemory::retries, &GpuMemory::capacity_bytes})
      extremes.gpus[at].*figure = std::max(extremes.gpus[at].*figure, more.gpus[at].*figure);
  }
}

void add(std::span<format::GroupTime> sums, const format::GroupTime& more) {
  if (more.calls == 0 && more.blocked == 0) return;
  const auto last = sums.end() - 1;
  const auto sum =
      more.group == 0 ? last : std::find_if(sums.begin(), last, [&](const format::GroupTime& one) {
        return one.group == more.group || one.group == 0;
      });
  if (sum != last) sum->group = more.group;
  sum->calls += more.calls;
  sum->blocked += more.blocked;
}

void offer(std::span<NameCost> costliest, const NameCost& cost, float NameCost::* key) {
  if (cost.*key == 0) return;
  auto entry = std::ranges::find(costliest, cost.name, &NameCost::name);
  if (entry == costliest.end()) entry = std::ranges::min_element(costliest, {}, key);
  if (cost.*key >= (*entry).*key) *entry = cost;
}

void StretchRows::add_room(format::Chunk& chunk, format::Unit* cursor) {
  constexpr std::size_t kUnits = format::units_for<format::HistoryRecord>(sizeof(StretchFigures));
  while (std::cmp_greater_equal(chunk.units.data() + chunk.units.size() - cursor, kUnits)) {
    unused_.push_back(
        reinterpret_cast<StretchFigures*>(cursor + format::units_for<format::HistoryRecord>()));
    cursor =
        format::write_typed(cursor, format::HistoryRecord{}, format::bytes_of(StretchFigures{}));
  }
}

bool StretchRows::needs_room() const {
  return unused_.size() < kSpareRows &&
         std::cmp_less(rows_.size(), trace::kStepsAlone + trace::kMostStretches);
}

void StretchRows::begin_edition(std::uint32_t edition) {
  edition_ = edition;
  stride_ = 1;
  for (StretchFigures* const row : std::exchange(rows_, {})) withdraw(*row);
}

StretchFigures& StretchRows::row_for(std::int64_t position, format::Ticks start) {
  const auto joins_last = [&] {
    return !rows_.empty() &&
           trace::stretch_of(rows_.back()->first, stride_) == trace::stretch_of(position, stride_);
  };
  // Where the file cannot grow, the rows merge sooner.
  while (!joins_last() &&
         (unused_.size() < kSpareRows || stride_ < trace::stride_for(position + 1)))
    merge_neighbours();
  if (!joins_last()) {
    rows_.reserve(rows_.size() + 1);
    rows_.push_back(&publish({.first = position, .start = start, .end = start, .shortest = ~0UL}));
  }
  return *rows_.back();
}

StretchFigures& StretchRows::publish(const StretchFigures& figures) {
  StretchFigures& row = *unused_.back();
  unused_.pop_back();
  row = figures;
  __atomic_store_n(edition_of(row), edition_, __ATOMIC_RELEASE);
  return row;
}

void StretchRows::withdraw(StretchFigures& row) {
  __atomic_store_n(edition_of(row), 0, __ATOMIC_SEQ_CST);
  unused_.push_back(&row);
}

void StretchRows::merge_neighbours() {
  stride_ *= 2;
  std::size_t kept = 0;
  for (StretchFigures* const next : rows_) {
    StretchFigures* const before = kept == 0 ? nullptr : rows_[kept - 1];
    if (before == nullptr ||
        trace::stretch_of(before->first, stride_) != trace::stretch_of(next->first, stride_)) {
      rows_[kept++] = next;
      continue;
    }
    rows_[kept - 1] = &publish(merged(*before, *next));
    withdraw(*before);
    withdraw(*next);
  }
  rows_.resize(kept);
}

}  // namespace tracewick::recorder
