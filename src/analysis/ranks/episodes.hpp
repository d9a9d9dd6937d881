#pragma once

#include <cstdint>
#include <vector>

#include "analysis/ranks/cause.hpp"
#include "analysis/ranks/suspects.hpp"
#include "analysis/ranks/waits.hpp"

namespace tracewick::analysis::ranks {

/// Adds the ranks that the history shows to have been late for a part of the run, or while the
/// calls were made that have since been overwritten.
void add_episodes(const Job& job, const Lateness& lateness, Histories histories,
                  std::vector<Suspect>& suspects);

/// What the suspect's history has more of than its peer's, for a time whose events are gone.
Cause cause_in_history(const Suspect& suspect, const History::Process& own,
                       const History::Process& peer);

}  // namespace tracewick::analysis::ranks
