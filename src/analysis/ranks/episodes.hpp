#pragma once

#include <cstdint>
#include <vector>

#include "analysis/ranks/cause.hpp"
#include "analysis/ranks/suspects.hpp"
#include "analysis/ranks/waits.hpp"

namespace tracewick::analysis::ranks {

/// Adds the ranks that the history shows were late in a part of the run, or in calls that have
/// since been overwritten.
void add_episodes(const Job& job, const Lateness& lateness, Histories histories,
                  std::vector<Suspect>& suspects);

/// Finds the cause by comparing the suspect's history with its peer's, when the events are gone.
Cause cause_in_history(const Suspect& suspect, const History::Process& own,
                       const History::Process& peer);

}  // namespace tracewick::analysis::ranks
