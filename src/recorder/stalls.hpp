#pragma once

// The part of the recorder's API that reports a stalled GPU. The rules of api.h apply.

#include <cstddef>
#include <cstdint>

#include "recorder/api.h"

/// A kernel, copy or memset that has not ended. Times are those of `CLOCK_MONOTONIC`.
struct tw_unfinished {
  tw_activity work;  ///< Its start is 0 if it may still be queued. Its tid is its launch's, or 0.
  std::int64_t launched_ns;
};

/// Reports all unfinished work at `seen_ns`, in launch order. Each report replaces the previous
/// one, and an empty report ends the stall.
void tw_note_stall(const tw_unfinished* work, std::size_t count, std::int64_t seen_ns) noexcept;
