#pragma once

#include "analysis/ranks/lateness.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis::ranks {

/// `groups`: who took part, and what could not be matched or measured.
Table groups(const Job& job);
/// `collectives`: time and bandwidth by group, type and size.
Table collectives(const Job& job);
/// `rank_waits`: waiting and transfer by rank and step.
Table rank_waits(const Job& job, const Lateness& lateness);

}  // namespace tracewick::analysis::ranks
