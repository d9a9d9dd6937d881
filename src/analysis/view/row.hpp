#pragma once

// One row of the timeline: slices in time order that do not overlap. They are packed in blocks, and
// a block that is narrower than a pixel is drawn from its summary without being unpacked.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/view/byte_store.hpp"
#include "trace/ranks/clock_fit.hpp"
#include "trace/slices.hpp"

namespace tracewick::analysis::view {

struct Block {
  static constexpr std::size_t kSlices = 128;
  /// A slice is its gap from the one before, its duration, name, detail, link and flags.
  static constexpr std::size_t kFields = 6;
  using Slices = std::array<trace::Slice, kSlices>;

  static constexpr std::uint64_t bit_of(trace::NameId name) {
    return std::uint64_t{1} << (name % 64U);
  }

  [[nodiscard]] bool has_details() const { return ((widths >> 12U) & 15U) != 0; }

  /// Takes up to `kSlices` slices, and at least one.
  static Block pack(std::span<const trace::Slice> slices, ByteStore& store);
  std::span<const trace::Slice> unpack(const ByteStore& store,
                                       const trace::ranks::Correction& correction,
                                       Slices& into) const;

  /// Corrected, once the hosts' clocks are known. The packed times stay as recorded.
  trace::Interval time;
  trace::Nanos busy = 0;
  std::uint64_t address = 0;
  std::uint64_t name_bits = 0;
  /// The range of the links that are not 0.
  std::uint64_t least_link = ~std::uint64_t{0};
  std::uint64_t most_link = 0;
  trace::NameId longest = 0;  ///< The name of its longest slice.
  std::uint32_t count : 8 = 0;
  std::uint32_t widths : 24 = 0;  ///< The bytes of each field, in 4 bits each.
};
static_assert(sizeof(Block) == 64);

using Row = std::vector<Block>;

/// The blocks that overlap `time`, its ends included.
inline std::span<const Block> blocks_in(const Row& row, trace::Interval time) {
  const auto first =
      std::ranges::lower_bound(row, time.start, {}, [](const Block& one) { return one.time.end; });
  const auto last = std::ranges::upper_bound(first, row.end(), time.end, {},
                                             [](const Block& one) { return one.time.start; });
  return {first, last};
}

}  // namespace tracewick::analysis::view
