#pragma once

#include <cstdint>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Why ranks wait for each other when no one rank is at fault. In each step, the rank that spends
/// least time in collectives came last; this compares it with the others.
struct Imbalance {
  struct Step {
    std::int64_t number = 0;
    Nanos duration = 0, blocked = 0, gc = 0, data = 0;
    std::int64_t elements = 0;  ///< The size of its batch, or 0.
    TRACEWICK_FIELDS(number, duration, blocked, gc, data, elements)
  };
  struct Rank {
    std::int64_t rank = 0;
    Nanos loop_time = 0;
    std::vector<Step> steps;  ///< The latest steady steps that have their events.
    TRACEWICK_FIELDS(rank, loop_time, steps)
  };

  std::vector<Rank> ranks;
  TRACEWICK_FIELDS(ranks)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
