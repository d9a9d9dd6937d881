#pragma once

// What the sampler has seen of the calls that a budget leaves out of the events.

#include <array>
#include <cstdint>

#include "format/codec.hpp"

namespace tracewick::format {

/// A correction to add to a name's recorded times. An unrecorded call's self time is subtracted
/// from the enclosing slice, whose correction can thus be negative. An unused entry has no name.
struct NameEstimate {
  std::uint64_t name;
  std::int64_t total_ns;
  std::int64_t self_ns;
  std::int64_t self_in_steps_ns;
};

/// Fills a chunk, and is followed by `EstimatesInChunk`, which are updated in place.
struct Estimates {
  static constexpr unsigned kType = 63;
  std::uint32_t reserved;
};
using EstimatesInChunk = std::array<NameEstimate, 1020>;
static_assert(units_for<Estimates>(sizeof(EstimatesInChunk)) <= kChunkUnits);

struct SampledFrame {
  Ticks since;  ///< The call may have begun earlier.
  std::uint64_t name;
};

/// A thread's innermost slices at its latest sample, with the calls that its events lack.
struct SampledStack {
  std::uint32_t tid;
  std::uint32_t depth;  ///< 0 if the events lack no call, or during an update.
  Ticks seen;
  std::array<SampledFrame, 119> frames;  ///< Outermost first.
};

/// Followed by `StacksInChunk`, which are updated in place.
struct Stacks {
  static constexpr unsigned kType = 64;
  std::uint32_t reserved;
};
using StacksInChunk = std::array<SampledStack, 17>;
static_assert(units_for<Stacks>(sizeof(StacksInChunk)) <= kChunkUnits);

}  // namespace tracewick::format
