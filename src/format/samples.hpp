#pragma once

// What the sampler has seen of the loop's thread, and the sizes of its batches.

#include <array>
#include <compare>
#include <cstdint>

#include "format/codec.hpp"

namespace tracewick::format {

/// A function and the line that was running in it, or 0.
struct SiteFrame {
  NameId name;
  std::uint32_t line;
  friend auto operator<=>(const SiteFrame&, const SiteFrame&) = default;
};

/// The last five fields hold enumerators of trace/stack_summary.hpp.
struct SiteKey {
  std::array<SiteFrame, 5> frames;  ///< The user's, outermost first. Unused ones are zeros.
  NameId callee;
  SiteFrame other;  ///< In the thread that held the GIL, or worked while the loop waited.
  std::uint8_t context : 4;
  std::uint8_t within : 4;
  std::uint8_t work;
  std::uint8_t state;
  std::uint8_t call;
  friend auto operator<=>(const SiteKey&, const SiteKey&) = default;
};

/// All samples that agree in their key. An unused entry has no samples.
struct SampledSite {
  SiteKey key;
  std::uint32_t other_tid;
  std::uint32_t samples;
  std::int64_t time_ns;
  std::int64_t slow_ns;  ///< In slow steps.
  /// The number of slow steps that this site made slow. See `trace::makes_step_slow`.
  std::uint32_t runs;
  std::uint32_t first_run;
  std::uint32_t last_run;
  std::uint32_t least_gap;  ///< The fewest steps between two of those slow steps.
};

/// From the kernel's clocks. The rest of `wall_ns` is sleep.
struct ThreadClocks {
  std::int64_t wall_ns;
  std::int64_t cpu_ns;
  std::int64_t runnable_ns;   ///< Waiting for a core.
  std::int64_t throttled_ns;  ///< Throttled by the cgroup's CPU quota.
  std::int64_t stopped_ns;    ///< Stopped along with the whole process.
  std::int64_t other_threads_cpu_ns;
};

/// Bits of `SampleFigures::hidden`.
inline constexpr std::uint32_t kRunQueueHidden = 1;
inline constexpr std::uint32_t kSystemCallsHidden = 2;
inline constexpr std::uint32_t kLinesHidden = 4;

/// The user's innermost function on the loop's thread, at the latest sample.
struct RunningLine {
  Ticks call_start;  ///< 0 while there is none, or while this is being written.
  Ticks since;
  Ticks seen;
  std::uint64_t line;
};

struct SampleFigures {
  std::uint32_t of_steps;  ///< 1 if only steady steps are covered, 0 for the whole process.
  std::uint32_t hidden;
  std::uint32_t cores;
  std::uint32_t quota_millicores;  ///< 0 without a quota.
  std::uint32_t torch_threads;
  std::uint32_t debug_modes;  ///< Bits of `tw_debug_mode`.
  std::int64_t steps;
  std::int64_t slow_steps;
  ThreadClocks clocks;
  RunningLine line;
  std::array<SampledSite, 336> sites;
};

/// Followed by `SampleFigures`, which are updated in place.
struct Samples {
  static constexpr unsigned kType = 51;
  std::uint32_t reserved;
};
static_assert(sizeof(SampledSite) == 96 &&
              units_for<Samples>(sizeof(SampleFigures)) <= kChunkUnits);

inline constexpr std::size_t kMostBatchDimensions = 6;

/// The first tensor that the model was given in a pass that ends now. Followed by its i64 sizes.
/// It stands for later passes too, until the next record.
struct Batch {
  static constexpr unsigned kType = 52;
  Ticks time;
};

}  // namespace tracewick::format
