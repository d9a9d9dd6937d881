#pragma once

#include <unordered_map>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Which functions, operators and annotations took the time, summed over processes.
struct CallTimes {
  struct Totals {
    CallTotals host;
    Nanos gpu = 0;
    bool partial = false;  ///< Some of its calls may be missing.
    bool muted = false;
    TRACEWICK_FIELDS(host, gpu, partial, muted)
  };

  std::unordered_map<trace::Name, Totals, trace::NameHash> by_name;
  TRACEWICK_FIELDS(by_name)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
