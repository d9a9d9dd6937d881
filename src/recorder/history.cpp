#include "recorder/history.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "trace/stretch_layout.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using format::StretchFigures;

/// The traffic table's last entries are reserved: each sums all further sizes of a group and kind.
constexpr std::size_t kTrafficOfAnySize = 32;

std::int64_t end_of(const StretchFigures& row, History::Clock clock) {
  return clock == History::Clock::kTicks ? static_cast<std::int64_t>(row.end) : row.end_ns;
}

Ticks python_in(const format::Split& split) {
  return split.time - split.operators - split.collectives - split.data - split.gc - split.compile;
}

}  // namespace

void History::begin(format::Chunk& chunk, std::uint32_t main_tid,
                    const format::ClockSample& start) {
  const std::scoped_lock lock(mutex_);
  format::Unit* const record = chunk.units.data();
  record[1] = sizeof(format::Progress) + sizeof(format::ProgressFigures);
  format::publish(record, format::make_tag(format::Form::kTyped, format::Progress::kType));
  rows_.add_room(chunk, record + format::typed_record_units(record[1]));
  progress_ =
      reinterpret_cast<format::ProgressFigures*>(record + format::units_for<format::Progress>());
  progress_->tid = main_tid;
  start_ = start;
  rows_start_ns_ = start.monotonic_ns;
  in_rows_ = in_progress_ = {.tid = main_tid, .own = {.time = start.ticks}};
  begin_edition();
  rows_.row_for(0, start.ticks).end_ns = start.monotonic_ns;
}

void History::begin_edition() {
  __atomic_store_n(reinterpret_cast<std::uint32_t*>(progress_) - 1, ++edition_, __ATOMIC_SEQ_CST);
  rows_.begin_edition(edition_);
}

void History::add_room(format::Chunk& chunk) {
  const std::scoped_lock lock(mutex_);
  rows_.add_room(chunk, chunk.units.data());
  needs_room_.store(false, std::memory_order_relaxed);
}

void History::note_mode(const format::Mode& mode) {
  const Ticks time = mode.time;
  omitted_until_.store(mode.left_out == 0 ? time : ~Ticks{0}, std::memory_order_relaxed);
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr) return;
  for (format::GapTotals* const gaps : {&progress_->pauses, &progress_->without_operators}) {
    if (const Ticks since = std::exchange(gaps->open_since, 0); since != 0 && since < time)
      gaps->ended += time - since;
  }
  if (mode.left_out == 0) return;
  format::GapTotals& gaps =
      mode.left_out == format::kPaused ? progress_->pauses : progress_->without_operators;
  ++gaps.count;
  gaps.open_since = time;
}

void History::note_loop_start(const SplitReading& reading) {
  const std::scoped_lock lock(mutex_);
  if (!loop_start_) loop_start_ = reading;
}

bool History::follow_thread(std::uint32_t tid) {
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr || progress_->steps != 0) return false;
  progress_->tid = tid;
  return true;
}

format::Split History::split_between(const SplitReading& from, const SplitReading& to) const {
  if (from.tid != to.tid || to.own.time <= from.own.time ||
      omitted_until_.load(std::memory_order_relaxed) > from.own.time) {
    return {};
  }
  format::Split split{.time = to.own.time - from.own.time};
  Ticks rest = split.time;
  const auto take = [&rest](Ticks earlier, Ticks later) {
    const Ticks time = std::min(std::max(earlier, later) - earlier, rest);
    rest -= time;
    return time;
  };
  using format::Split;
  for (const auto part :
       {&Split::compile, &Split::gc, &Split::data, &Split::collectives, &Split::operators}) {
    split.*part = take(from.own.*part, to.own.*part);
  }
  // Autograd's threads can only explain time in which the loop's thread did nothing else.
  split.compile += take(from.compile_elsewhere, to.compile_elsewhere);
  split.operators += take(from.backward_elsewhere, to.backward_elsewhere);
  split.idle = take(from.own.idle, to.own.idle);
  return split;
}

format::SplitCosts History::costs_between(const SplitReading& from, const SplitReading& to,
                                          const format::Split& split) const {
  const Prices prices = costs_.in_ticks();
  const auto between = [&](SliceCounts SplitReading::* part) {
    const auto more = [](std::uint64_t earlier, std::uint64_t later) {
      return static_cast<double>(std::max(earlier, later) - earlier);
    };
    const double operators = more((from.*part).operators, (to.*part).operators);
    const double calls = std::max(0.0, more((from.*part).all, (to.*part).all) - operators);
    return Prices{calls * prices.call, operators * prices.operation};
  };
  const Prices python = between(&SplitReading::in_python);
  const Prices operators = between(&SplitReading::in_operators);
  const Prices data = between(&SplitReading::in_data);
  // Half of a slice's cost lies within it.
  return {
      std::min(static_cast<Ticks>(python.call + (python.operation / 2)),
               python_in(split) - split.idle),
      std::min(static_cast<Ticks>(operators.call + operators.operation + (python.operation / 2)),
               split.operators),
      std::min(static_cast<Ticks>(data.call + data.operation), split.data)};
}

void History::update_progress(const SplitReading& reading, std::chrono::nanoseconds now) {
  using format::DeviceTimes;
  using format::Split;
  nanos_per_tick_ =
      static_cast<double>(std::max<std::int64_t>(0, now.count() - start_.monotonic_ns)) /
      static_cast<double>(std::max<Ticks>(1, reading.own.time - start_.ticks));
  Split more = split_between(in_progress_, reading);
  format::SplitCosts costs = costs_between(std::exchange(in_progress_, reading), reading, more);
  for (Ticks* const cost : {&costs.python, &costs.operators, &costs.data})
    *cost = static_cast<Ticks>(static_cast<double>(*cost) * nanos_per_tick_);
  for (const auto part : {&Split::time, &Split::operators, &Split::collectives, &Split::data,
                          &Split::gc, &Split::compile, &Split::idle}) {
    more.*part = static_cast<Ticks>(static_cast<double>(more.*part) * nanos_per_tick_);
  }
  add(progress_->split, more);
  add(progress_->costs, costs);
  const Ticks python = python_in(more) - std::min(python_in(more), costs.python);
  for (const auto& [wait, room] :
       {std::pair(&DeviceTimes::wait_in_operators_ns, more.operators - costs.operators),
        std::pair(&DeviceTimes::wait_in_python_ns, python)}) {
    const std::int64_t settled = std::min(unsettled_waits_.*wait, static_cast<std::int64_t>(room));
    unsettled_waits_.*wait -= settled;
    progress_->device.*wait += settled;
  }
  progress_->resident_bytes = resident_.latest();
  progress_->allocated_bytes = allocated_.latest();
}

void History::extend(StretchFigures& row, const SplitReading& reading,
                     std::chrono::nanoseconds now) {
  const format::Split split = split_between(in_rows_, reading);
  add(row.split, split);
  add(row.costs, costs_between(std::exchange(in_rows_, reading), reading, split));
  add(row.device, std::exchange(later_device_, {}));
  for (format::GroupTime& group : later_groups_) add(row.groups, std::exchange(group, {}));
  row.resident_bytes = std::max(row.resident_bytes, resident_.take_highest());
  row.allocated_bytes = std::max(row.allocated_bytes, allocated_.take_highest());
  if (row.end == row.start) row.memory = latest_memory_;
  row.end = std::max(row.end, reading.own.time);
  row.end_ns = now.count();
  progress_->steps_in_a_stretch = rows_.stride();
  needs_room_.store(rows_.needs_room(), std::memory_order_relaxed);
}

void History::pass_time(const SplitReading& reading, std::chrono::nanoseconds now) {
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr || reading.tid != progress_->tid) return;
  update_progress(reading, now);
  if (progress_->steps != 0) return;
  // The elapsed time goes to the last row, before a new row may begin.
  extend(*rows_.all().back(), reading, now);
  const std::int64_t second = (now - std::chrono::nanoseconds(start_.monotonic_ns)) / 1s;
  rows_.row_for(std::max(second, rows_.all().back()->first), reading.own.time).end_ns = now.count();
}

void History::begin_steps(const StepCounter::Ended& ended, const format::Step& mark,
                          const SplitReading& reading, std::chrono::nanoseconds now) {
  if (mark.source == format::StepSource::kProfilerStep) {
    in_rows_ = {.own = {.time = mark.start}};
  } else {
    in_rows_ =
        loop_start_.value_or(SplitReading{.tid = reading.tid, .own = {.time = start_.ticks}});
  }
  const double share_before = static_cast<double>(in_rows_.own.time - start_.ticks) /
                              static_cast<double>(std::max<Ticks>(1, mark.end - start_.ticks));
  rows_start_ns_ =
      start_.monotonic_ns + std::llround(std::min(share_before, 1.0) *
                                         static_cast<double>(now.count() - start_.monotonic_ns));
  progress_->steps = 0;
  begin_edition();
  progress_->first_step = ended.number - ended.count + 1;
  progress_->first_step_start = in_rows_.own.time;
  progress_->slowest = 0;
  progress_->steady_steps = progress_->steady_steps_without_idling = {};
  warm_up_steps_ = 0;
}

std::optional<Ticks> History::add_steps(const StepCounter::Ended& ended, const format::Step& mark,
                                        const SplitReading& reading, std::chrono::nanoseconds now) {
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr) return std::nullopt;
  if (ended.is_first) begin_steps(ended, mark, reading, now);
  progress_->tid = reading.tid;
  progress_->trains = ended.trains ? 1 : 0;
  update_progress(reading, now);

  const std::int64_t position = progress_->steps;
  const Ticks start = std::min(in_rows_.own.time, Ticks{mark.end});
  const Ticks length = (mark.end - start) / ended.count;
  const format::Split split = split_between(in_rows_, reading);
  const Ticks busy = std::max<Ticks>(1, length - (ended.trains ? 0 : split.idle / ended.count));
  const bool has_compiled = has_compiled_.load(std::memory_order_relaxed);
  if (has_compiled) has_compiled_.store(false, std::memory_order_relaxed);
  const bool is_steady =
      !has_compiled && (position != 0 || mark.source == format::StepSource::kProfilerStep);
  if (!is_steady && position == warm_up_steps_ && position < trace::kMostWarmUpSteps)
    ++warm_up_steps_;

  StretchFigures& row = rows_.row_for(position, start);
  row.shortest = std::min(row.shortest, length);
  if (length > row.longest) std::tie(row.longest, row.longest_step) = std::pair(length, position);
  const auto count = static_cast<double>(ended.count);
  row.sum_of_squares += count * static_cast<double>(length) * static_cast<double>(length);
  if (split.time != 0) row.split_steps += ended.count;
  if (is_steady) {
    row.steady_steps += ended.count;
    row.sum_of_logarithms += count * std::log(static_cast<double>(busy));
    for (std::int64_t each = 0; each < ended.count; ++each) {
      progress_->steady_steps.add(length);
      progress_->steady_steps_without_idling.add(busy);
    }
  }
  if (is_steady && busy > progress_->slowest) {
    progress_->slowest = busy;
    progress_->slowest_step = position;
    progress_->slowest_start = start;
    progress_->slowest_end = start + length;
  }
  extend(row, reading, now);
  row.steps += ended.count;
  progress_->last_step_end = mark.end;
  progress_->steps_ns = now.count() - rows_start_ns_;
  progress_->steps += ended.count;
  return is_steady ? std::optional(busy) : std::nullopt;
}

void History::add_group_time(const format::GroupTime& time) {
  add(later_groups_, time);
  add(progress_->groups,
      {.group = time.group,
       .calls = time.calls,
       .blocked = static_cast<Ticks>(static_cast<double>(time.blocked) * nanos_per_tick_)});
}

format::TrafficTotals* History::count_collective(const format::Collective& call) {
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr) return nullptr;
  add_group_time({.group = call.group, .calls = 1});
  TrafficKey key(std::uint32_t{call.group}, call.kind, std::int64_t{call.input_bytes},
                 std::int64_t{call.output_bytes});
  auto& [group, kind, input_bytes, output_bytes] = key;
  auto found = traffic_.find(key);
  const std::size_t used = traffic_.size();
  if (found == traffic_.end() && used >= progress_->traffic.size() - kTrafficOfAnySize) {
    input_bytes = output_bytes = format::kNotKnown;
    found = traffic_.find(key);
  }
  if (found == traffic_.end()) {
    if (used == progress_->traffic.size()) return nullptr;
    progress_->traffic[used] = {.input_bytes = input_bytes,
                                .output_bytes = output_bytes,
                                .group = group,
                                .kind = static_cast<std::uint32_t>(kind)};
    found = traffic_.emplace(key, &progress_->traffic[used]).first;
  }
  ++found->second->calls;
  return found->second;
}

void History::time_collective(format::TrafficTotals& entry, Ticks time) {
  const std::scoped_lock lock(mutex_);
  entry.time += time;
  ++entry.timed_calls;
}

void History::add_blocked(std::uint32_t tid, std::uint32_t group, Ticks time) {
  const std::scoped_lock lock(mutex_);
  if (progress_ != nullptr && tid == progress_->tid)
    add_group_time({.group = group, .blocked = time});
}

void History::add_device_times(std::span<const DeviceStretch> stretches) {
  const std::scoped_lock lock(mutex_);
  if (progress_ == nullptr) return;
  const std::span<StretchFigures* const> rows = rows_.all();
  for (const auto& [time, figure, tid] : stretches) {
    if (tid != 0 && tid != progress_->tid) continue;
    const std::int64_t end = time.end.count();
    format::DeviceTimes& whole = tid != 0 ? unsettled_waits_ : progress_->device;
    whole.*figure += end - time.start.count();
    std::int64_t reached = std::max(time.start.count(), rows_start_ns_);
    for (auto row = std::ranges::upper_bound(rows, reached, {}, &StretchFigures::end_ns);
         row != rows.end() && reached < end; ++row) {
      const std::int64_t until = std::min(end, (*row)->end_ns);
      (*row)->device.*figure += until - std::exchange(reached, until);
    }
    later_device_.*figure += std::max<std::int64_t>(0, end - reached);
  }
}

StretchFigures* History::row_at(std::int64_t time, Clock clock) const {
  const std::span<StretchFigures* const> rows = rows_.all();
  if (rows.empty()) return nullptr;
  const auto first =
      clock == Clock::kTicks ? static_cast<std::int64_t>(rows.front()->start) : rows_start_ns_;
  if (time < first) return nullptr;
  const auto row = std::ranges::upper_bound(
      rows, time, {}, [clock](const StretchFigures* one) { return end_of(*one, clock); });
  if (row != rows.end()) return *row;
  return progress_->steps == 0 ? rows.back() : nullptr;
}

History::Place History::place_of(std::int64_t time, Clock clock) const {
  constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();
  const std::scoped_lock lock(mutex_);
  if (rows_.all().empty()) return {.until = kNever};
  Place place{.until = kNever, .loop_tid = progress_->tid};
  if (const StretchFigures* const row = row_at(time, clock)) {
    place.kind = Place::Kind::kRow;
    place.is_in_loop = progress_->steps != 0 && row->first >= warm_up_steps_;
    if (time < end_of(*row, clock)) place.until = end_of(*row, clock);
  } else if (time >= end_of(*rows_.all().back(), clock)) {
    place.kind = Place::Kind::kUnfinishedStep;
  } else {
    place.until =
        clock == Clock::kTicks ? static_cast<std::int64_t>(rows_.all()[0]->start) : rows_start_ns_;
  }
  return place;
}

}  // namespace tracewick::recorder
