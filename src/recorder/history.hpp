#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>

#include "format/collectives.hpp"
#include "format/retention.hpp"
#include "recorder/control.hpp"
#include "recorder/cost_meter.hpp"
#include "recorder/step_counter.hpp"
#include "recorder/stretch_rows.hpp"
#include "recorder/thread_split.hpp"

namespace tracewick::recorder {

using format::Ticks;

/// Sums up the whole run in fixed space, while it happens. src/analysis/history/README.md describes
/// the result. It takes no other lock than its own.
class History {
 public:
  explicit History(const CostMeter& costs) : costs_(costs) {}

  /// The history records nothing until it is given this chunk.
  void begin(format::Chunk& chunk, std::uint32_t main_tid, const format::ClockSample& start);
  [[nodiscard]] bool needs_room() const { return needs_room_.load(std::memory_order_relaxed); }
  void add_room(format::Chunk& chunk);

  BackwardTime& backward() { return backward_; }
  /// Call when a pause or the budget changes what is left out.
  void note_mode(const format::Mode& mode);
  void note_compilation() { has_compiled_.store(true, std::memory_order_relaxed); }
  void note_resident(std::int64_t bytes) { resident_.add(bytes); }
  void note_allocated(std::int64_t bytes) { allocated_.add(bytes); }
  /// Lets `change` update the latest samples.
  void note_memory(const auto& change) {
    const std::scoped_lock lock(mutex_);
    change(latest_memory_);
    if (!rows_.all().empty()) add(rows_.all().back()->memory, latest_memory_);
  }
  /// The latest resident memory, with what tensors hold on the fullest GPU.
  [[nodiscard]] std::int64_t memory_in_use() const {
    return resident_.latest() + allocated_.latest();
  }
  /// Makes the rows describe this thread. Returns false if there are steps, whose thread stays.
  bool follow_thread(std::uint32_t tid);
  void note_loop_start(const SplitReading& reading);

  /// Returns the step's time excluding idle time, or nothing if the step was not steady.
  std::optional<Ticks> add_steps(const StepCounter::Ended& ended, const format::Step& mark,
                                 const SplitReading& reading, std::chrono::nanoseconds now);
  /// Any thread calls this now and then. It makes the rows of a process without steps.
  void pass_time(const SplitReading& reading, std::chrono::nanoseconds now);

  /// Returns the entry for `time_collective`, or null.
  format::TrafficTotals* count_collective(const format::Collective& call);
  void time_collective(format::TrafficTotals& entry, Ticks time);
  void add_blocked(std::uint32_t tid, std::uint32_t group, Ticks time);

  struct DeviceStretch {
    TimeRange time;
    std::int64_t format::DeviceTimes::* figure;
    std::uint32_t tid = 0;  ///< For a wait, its thread. Only the loop's waits count.
  };
  void add_device_times(std::span<const DeviceStretch> stretches);

  // The rest of this interface serves `Totals`, which assigns overwritten events to rows.

  struct Place {
    enum class Kind : std::uint8_t { kOutside, kRow, kUnfinishedStep };
    Kind kind = Kind::kOutside;
    bool is_in_loop = false;  ///< In a step after the warm-up.
    std::int64_t until = 0;   ///< The time at which this place ends.
    std::uint32_t loop_tid = 0;
  };
  enum class Clock : std::uint8_t { kTicks, kMonotonic };
  [[nodiscard]] Place place_of(std::int64_t time, Clock clock) const;
  /// Calls `change` with the row that holds `time`, if any, and a key that identifies the row.
  /// Merging gives a row a new key.
  void change_row(std::int64_t time, Clock clock, const auto& change) {
    const std::scoped_lock lock(mutex_);
    if (format::StretchFigures* const row = row_at(time, clock))
      change(*row, std::tuple(edition_, rows_.stride(), row->first));
  }

 private:
  /// The highest and the latest of some samples.
  class Gauge {
   public:
    void add(std::int64_t value) {
      latest_.store(value, std::memory_order_relaxed);
      if (value > highest_.load(std::memory_order_relaxed))
        highest_.store(value, std::memory_order_relaxed);
    }
    [[nodiscard]] std::int64_t latest() const { return latest_.load(std::memory_order_relaxed); }
    /// Returns the highest sample since the last call.
    std::int64_t take_highest() {
      const std::int64_t highest = highest_.load(std::memory_order_relaxed);
      highest_.store(latest(), std::memory_order_relaxed);
      return highest;
    }

   private:
    std::atomic<std::int64_t> latest_ = 0;
    std::atomic<std::int64_t> highest_ = 0;
  };

  void begin_edition();
  void begin_steps(const StepCounter::Ended& ended, const format::Step& mark,
                   const SplitReading& reading, std::chrono::nanoseconds now);
  /// The result's `time` is 0 if the split is not known.
  [[nodiscard]] format::Split split_between(const SplitReading& from, const SplitReading& to) const;
  void update_progress(const SplitReading& reading, std::chrono::nanoseconds now);
  /// Adds all that has happened since the last row was extended.
  void extend(format::StretchFigures& row, const SplitReading& reading,
              std::chrono::nanoseconds now);
  [[nodiscard]] format::SplitCosts costs_between(const SplitReading& from, const SplitReading& to,
                                                 const format::Split& split) const;
  void add_group_time(const format::GroupTime& time);
  [[nodiscard]] format::StretchFigures* row_at(std::int64_t time, Clock clock) const;

  const CostMeter& costs_;
  mutable std::mutex mutex_;
  format::ProgressFigures* progress_ = nullptr;
  std::uint32_t edition_ = 0;
  StretchRows rows_;
  std::atomic<bool> needs_room_ = false;
  format::ClockSample start_{};
  std::int64_t rows_start_ns_ = 0;
  std::int64_t warm_up_steps_ = 0;

  BackwardTime backward_;
  std::atomic<Ticks> omitted_until_ = 0;  // All ones while something is left out.
  std::atomic<bool> has_compiled_ = false;
  Gauge resident_;
  Gauge allocated_;
  format::MemoryFigures latest_memory_{};

  SplitReading in_progress_;  // The last reading that `progress_` includes.
  SplitReading in_rows_;      // The last reading that the rows include.
  std::optional<SplitReading> loop_start_;
  double nanos_per_tick_ = 0;
  /// Waits for a GPU are reported late. They come out of the time that `progress_` gains next.
  format::DeviceTimes unsettled_waits_{};
  // What has happened since the last row was extended. It may never become part of a step.
  decltype(format::StretchFigures::groups) later_groups_{};
  format::DeviceTimes later_device_{};

  using TrafficKey = std::tuple<std::uint32_t, format::CollectiveKind, std::int64_t, std::int64_t>;
  std::map<TrafficKey, format::TrafficTotals*> traffic_;
};

}  // namespace tracewick::recorder
