#pragma once

// How long each rank waited, transferred and was late: by step, and by row of its history.

#include <span>
#include <vector>

#include "analysis/history/history.hpp"
#include "analysis/ranks/lateness.hpp"

namespace tracewick::analysis::ranks {

/// By participant. An entry is null if that participant has no history.
using Histories = std::span<History::Process* const>;
std::vector<History::Process*> histories_of(const Job& job, History& history);

Table rank_waits(const Job& job, const Lateness& lateness);
Table no_rank_waits();
/// `history_waits`, which is empty if `is_brief`. It also fills in each history's `waits`.
Table history_waits(const Job& job, const Lateness& lateness, Histories histories, bool is_brief);

}  // namespace tracewick::analysis::ranks
