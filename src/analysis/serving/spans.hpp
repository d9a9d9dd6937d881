#pragma once

#include <map>
#include <string>

#include "analysis/input.hpp"
#include "analysis/serving/percentiles.hpp"

namespace tracewick::analysis::serving {

/// The durations of named ranges. Each range counts in full, even where ranges overlap.
struct Spans {
  std::map<std::string, Distribution> by_name;
  bool partial = false;  ///< Some were overwritten, or left out by a pause.
  TRACEWICK_FIELDS(by_name, partial)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::serving
