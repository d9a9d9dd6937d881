#pragma once

#include <string>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

struct CulpritRow {
  Owner owner;
  std::string kind;
  Number step;
  std::string name;
  std::string file;
  std::uint32_t line = 0;
  Nanos duration_ns = 0;
  Nanos whole_ns = 0;
  TRACEWICK_FIELDS(owner, kind, step, name, file, line, duration_ns, whole_ns)
};

/// Names the code behind each process's slowest step, its loading of samples and its imports, and
/// its hot spot.
struct Culprits {
  std::vector<CulpritRow> rows;
  TRACEWICK_FIELDS(rows)

  void add(const Input& input);
  void finish(Tables& tables) { tables.emplace_back("culprits", std::move(rows)); }
};

}  // namespace tracewick::analysis
