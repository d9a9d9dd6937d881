#pragma once

#include "analysis/table.hpp"
#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis::compile {

/// What the processes spent on getting ready. docs/compile-figures.md defines the figures.
class Summary {
 public:
  Summary();

  void add(const trace::Process& process);
  void merge(Summary&& other);

  /// `compilations`, `compile_totals`, `graph_breaks`, `start_up`, `phases` and `imports`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 6;

  void add_compilations(const trace::Process& process);
  void add_phases(const trace::Process& process);

  Table compilations_{"compilations",
                      {"pid", "rank", "id", "function", "file", "line", "shape", "symbolic",
                       "start_ns", "step", "cache", "saved_ns", "recompile_reason", "failure",
                       "hit_recompile_limit", "open", "open_stage", "total_ns"}};
  Table totals_{"compile_totals", {"pid", "rank", "compilations", "total_ns"}};
  Table breaks_{"graph_breaks", {"pid", "rank", "id", "function", "file", "line", "reason"}};
  Table start_up_{"start_up",
                  {"pid", "rank", "first_steady_step", "duration_ns", "import_ns", "compile_ns",
                   "warm_up_ns", "other_ns"}};
  Table phases_{"phases",
                {"pid", "rank", "name", "depth", "open", "start_ns", "duration_ns", "compile_ns"}};
  Table imports_{"imports", {"pid", "rank", "name", "start_ns", "duration_ns"}};
};

}  // namespace tracewick::analysis::compile
