#pragma once

#include <span>
#include <string>

#include "guard/board.hpp"
#include "guard/queue.hpp"
#include "guard/stall_clock.hpp"

namespace tracewick::guard {

std::string seconds(Nanos duration);

/// Says why the wait goes on past its time-out. `source` is the last compilation that was reported.
std::string reason_to_wait(const StallClock& clock, const std::string& source);

/// The text that follows the collective's name in the error.
std::string timed_out(const StallClock& clock, Time now);

/// Who is missing from `collective`, and what they are doing. `ranks` is parallel to `roll`.
std::string absentees(const Roll& roll, std::span<const int> ranks, int own_rank,
                      const std::string& group, const Collective& collective, bool hears_compiling);

}  // namespace tracewick::guard
