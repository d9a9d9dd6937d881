#pragma once

// Text about single events. It is stored among the events, so that it is overwritten with them.

#include <cstdint>

#include "format/records.hpp"

namespace tracewick::format {

/// Begins a value that is a number, `true` or `false`, and not text.
inline constexpr char kLiteralNote = '\x01';

#pragma pack(push, 1)

/// Notes on the innermost slice. Followed by keys and values, each ended by a zero byte.
struct SliceNotes {
  static constexpr unsigned kType = 44;
};

/// Like `SliceNotes`, for the `Instant` or `RangeBegin` directly before this record.
struct InstantNotes {
  static constexpr unsigned kType = 45;
};

/// The innermost slice is a turn of this asyncio task. Followed by the task's name.
struct TaskTurn {
  static constexpr unsigned kType = 46;
  std::uint64_t task;  ///< The task's address, which a later task may reuse.
};

#pragma pack(pop)

}  // namespace tracewick::format
