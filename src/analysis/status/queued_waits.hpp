#pragma once

// Waits in calls that returned at once, as NCCL's do. A host may have issued hundreds more, so each
// rank is judged by the oldest that has not completed.

#include <vector>

#include "analysis/status/roll.hpp"
#include "analysis/status/waits.hpp"

namespace tracewick::analysis::status {

/// Whether the member has pending calls, and has completed none within the watchdog's delay.
bool stands_still(const Member& member);

/// The waits of the ranks that stand still.
std::vector<Wait> find_queued_waits(const Roll& roll);

}  // namespace tracewick::analysis::status
