#pragma once

// The history of the whole run. Its records are updated in place.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "format/codec.hpp"

namespace tracewick::format {

/// Where some time of the loop's thread went. The rest of `time` is Python.
struct Split {
  Ticks time;
  Ticks operators;
  Ticks collectives;
  Ticks data;
  Ticks gc;
  Ticks compile;
  Ticks idle;  ///< The part of Python that was a wait for a queue, lock, socket or child.
};

/// How much of these parts of a `Split` was the cost of recording.
struct SplitCosts {
  Ticks python;
  Ticks operators;
  Ticks data;
};

/// Its times are in nanoseconds, as the device's records are.
struct DeviceTimes {
  std::int64_t busy_ns;  ///< In which any of the process's GPUs had work.
  std::int64_t communication_ns;
  /// The loop's waits for a GPU. `Split` includes them in its operator time and its Python time.
  std::int64_t wait_in_operators_ns;
  std::int64_t wait_in_python_ns;
};

struct GroupTime {
  std::uint32_t group;  ///< 0 for the sum of all groups that did not fit.
  std::uint32_t reserved;
  std::uint64_t calls;
  Ticks blocked;
};

/// Times are in ticks, or in nanoseconds for a kernel. An unused entry is all zeros.
struct NameCost {
  NameId name;
  float calls;
  float self;
  float total;
};

/// The highest samples from torch's allocator on one GPU. All are 0 if there are no samples.
struct GpuMemory {
  std::int64_t allocated_bytes;
  std::int64_t reserved_bytes;
  std::int64_t peak_bytes;  ///< This and `retries` count from the job's start or last reset.
  std::int64_t retries;
  std::int64_t capacity_bytes;
};

/// Each figure is 0 if it is not known.
struct MemoryFigures {
  std::int64_t limit_bytes;  ///< The cgroup's.
  std::int64_t free_bytes;   ///< The lowest sample of free memory, in cgroup or machine.
  /// The highest sample of the anonymous memory of the process and its descendants, with each
  /// shared page counted once.
  std::int64_t with_workers_bytes;
  std::array<GpuMemory, 8> gpus;
  std::int64_t mapped_bytes;  ///< The highest sample of private mappings, touched or not.
};

/// Some consecutive steps, or some seconds if the process has no steps.
struct StretchFigures {
  std::int64_t first;  ///< Counts steps, or seconds, from 0.
  std::int64_t steps;
  Ticks start;
  Ticks end;
  std::int64_t end_ns;  ///< `CLOCK_MONOTONIC`.
  Ticks shortest;
  Ticks longest;
  std::int64_t longest_step;  ///< Counted as `first` is.
  double sum_of_squares;
  std::int64_t steady_steps;
  double sum_of_logarithms;  ///< Of each steady step's ticks, excluding idle time.
  std::int64_t split_steps;  ///< Steps in `split`: none had a pause or a budget gap.
  Split split;
  DeviceTimes device;
  std::int64_t resident_bytes;  ///< Both are the highest sample, or 0.
  std::int64_t allocated_bytes;
  std::array<GroupTime, 6> groups;
  // These three lists cover only the events that were overwritten.
  std::array<NameCost, 20> by_self_time;
  std::array<NameCost, 12> users_by_total_time;
  std::array<NameCost, 8> kernels;
  MemoryFigures memory;
  SplitCosts costs;
};

/// Counts durations in bins that are at most 3.1% wide.
struct Histogram {
  static constexpr unsigned kFractionBits = 5;
  std::array<std::uint32_t, 40U << kFractionBits> counts;

  void add(Ticks value) {
    const unsigned shift =
        std::max<unsigned>(std::bit_width(value), kFractionBits + 1) - (kFractionBits + 1);
    ++counts[std::min<Ticks>((Ticks{shift} << kFractionBits) + (value >> shift),
                             counts.size() - 1)];
  }
  static constexpr Ticks start_of(std::size_t bin) {
    const std::size_t shift = std::max<std::size_t>(bin >> kFractionBits, 1) - 1;
    return (bin - (shift << kFractionBits)) << shift;
  }
};

/// All calls of one kind and size in one group. An unused entry has no calls.
struct TrafficTotals {
  std::int64_t input_bytes;  ///< Both are -1 for the sum of all sizes that did not fit.
  std::int64_t output_bytes;
  std::uint64_t calls;
  std::uint64_t timed_calls;
  Ticks time;
  std::uint32_t group;
  std::uint32_t kind;
};

/// The sum of all gaps of one kind in the recording.
struct GapTotals {
  std::uint64_t count;
  Ticks ended;       ///< The total time of the gaps that have ended.
  Ticks open_since;  ///< The start of the current gap, or 0.
};

struct ProgressFigures {
  std::uint32_t tid;  ///< The loop's thread.
  std::uint32_t trains;
  std::int64_t first_step;  ///< The number of the step that `StretchFigures::first` counts as 0.
  std::int64_t steps;
  Ticks first_step_start;
  Ticks last_step_end;
  std::int64_t steps_in_a_stretch;
  Ticks slowest;  ///< The time of the slowest steady step, excluding idle time.
  std::int64_t slowest_step;
  Ticks slowest_start;
  Ticks slowest_end;
  // The next four are in nanoseconds. No figure ever decreases, nor does the rest left for Python.
  std::int64_t steps_ns;
  Split split;  ///< From the start of the recording.
  DeviceTimes device;
  std::array<GroupTime, 32> groups;
  std::int64_t resident_bytes;  ///< Both are the latest sample, or 0.
  std::int64_t allocated_bytes;
  Histogram steady_steps;
  Histogram steady_steps_without_idling;
  std::array<TrafficTotals, 160> traffic;
  GapTotals pauses;
  GapTotals without_operators;
  SplitCosts costs;  ///< Of `split`.
};

/// Followed by `ProgressFigures`.
struct Progress {
  static constexpr unsigned kType = 47;
  std::uint32_t edition;  ///< Rises when the history starts anew, as it does with the first step.
};

/// Followed by `StretchFigures`. A stretch that lies within another has been merged into it.
struct HistoryRecord {
  static constexpr unsigned kType = 48;
  std::uint32_t edition;  ///< Stored last. The row is valid if this matches `Progress`.
};

static_assert(sizeof(StretchFigures) == 1360 && sizeof(ProgressFigures) == 18952);

}  // namespace tracewick::format
