#pragma once

// The records about what a long recording has summed up, left out or saved.

#include <array>
#include <cstddef>
#include <cstdint>

#include "format/codec.hpp"

namespace tracewick::format {

/// One name's totals in the events that have been overwritten. A call is counted when it ends.
struct NameTotals {
  std::uint64_t calls;
  Ticks total;
  Ticks self;
};

inline constexpr std::size_t kTotalsInChunk = 1364;

/// Bits of `Mode::left_out`.
inline constexpr std::uint8_t kOperatorsLeftOut = 1;
inline constexpr std::uint8_t kPaused = 2;
inline constexpr std::uint8_t kCallsLeftOut = 4;
inline constexpr std::uint8_t kDevicesLeftOut = 8;

#pragma pack(push, 1)

/// Fills a chunk, and is updated in place. Followed by the `NameTotals` of consecutive ids.
struct Totals {
  static constexpr unsigned kType = 40;
  NameId first;
};

/// Like `Totals`, for the loop's events in the steps after the warm-up.
struct StepTotals {
  static constexpr unsigned kType = 49;
  NameId first;
};

/// Like `Totals`, for GPU activity. Times are in nanoseconds. `self` holds the bytes for a copy or
/// memset, and the longest time for anything else.
struct DeviceTotals {
  static constexpr unsigned kType = 50;
  NameId first;
};

/// The recording overhead within `Totals`, as priced when the events were summed. `calls` is 0.
struct CostTotals {
  static constexpr unsigned kType = 62;
  NameId first;
};

/// The budget has stopped recording this name.
struct Muted {
  static constexpr unsigned kType = 41;
  Ticks time;
  NameId name;
};

/// A slice of this name costs only `trace::kShareOfACheapCall` of a call's price.
struct CheapCall {
  static constexpr unsigned kType = 65;
  NameId name;
};

/// What is left out from now on. Repeated with each clock sample unless it is nothing.
struct Mode {
  static constexpr unsigned kType = 42;
  Ticks time;
  std::uint8_t left_out;
};

/// The events of this stretch of `CLOCK_MONOTONIC` are to be kept. Followed by the reason.
struct Snapshot {
  static constexpr unsigned kType = 43;
  std::int64_t start_ns;
  std::int64_t end_ns;
};

#pragma pack(pop)

using TotalsInChunk = std::array<NameTotals, kTotalsInChunk>;
static_assert(units_for<Totals>(sizeof(TotalsInChunk)) <= kChunkUnits);

/// Makes an empty chunk hold totals of zero, and returns them.
inline TotalsInChunk& begin_totals(Chunk& chunk, NameId first, unsigned type = Totals::kType) {
  Unit* const record = chunk.units.data();
  std::memcpy(record + 2, &first, sizeof first);
  record[1] = sizeof(Totals) + sizeof(TotalsInChunk);
  publish(record, make_tag(Form::kTyped, type));
  return *reinterpret_cast<TotalsInChunk*>(record + units_for<Totals>());
}

}  // namespace tracewick::format
