#pragma once

#include <string>
#include <vector>

#include "analysis/compile/account.hpp"
#include "analysis/compile/start_up.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis::compile {

struct CompilationRow {
  Owner owner;
  Text id;
  std::string function, label;
  std::string file;
  std::uint32_t line = 0;
  std::string shape;
  bool symbolic = false;
  std::optional<Moment> start_ns;
  Number step;
  trace::CacheResult cache{};
  Nanos saved_ns = 0;
  Text recompile_reason;
  Text failure;
  bool hit_recompile_limit = false;
  bool open = false;
  Text open_stage;
  Nanos total_ns = 0;
  trace::TimesBy<kPhaseLabels> phases;
  TRACEWICK_FIELDS(owner, id, function, label, file, line, shape, symbolic, start_ns, step, cache,
                   saved_ns, recompile_reason, failure, hit_recompile_limit, open, open_stage,
                   total_ns, phases)
};

struct CompileTotalRow {
  Owner owner;
  std::size_t compilations = 0;
  Nanos total_ns = 0;
  TRACEWICK_FIELDS(owner, compilations, total_ns)
};

struct GraphBreakRow {
  Owner owner;
  Text id;
  std::string function, label;
  std::string file;
  std::uint32_t line = 0;
  std::string reason;
  TRACEWICK_FIELDS(owner, id, function, label, file, line, reason)
};

struct PhaseRow {
  Owner owner;
  std::string name;
  std::size_t depth = 0;
  bool open = false;
  Moment start_ns;
  Nanos duration_ns = 0;
  Nanos compile_ns = 0;
  TRACEWICK_FIELDS(owner, name, depth, open, start_ns, duration_ns, compile_ns)
};

struct ImportRow {
  Owner owner;
  std::string name;
  Moment start_ns;
  Nanos duration_ns = 0;
  TRACEWICK_FIELDS(owner, name, start_ns, duration_ns)
};

/// What the processes spent on getting ready. src/analysis/README.md defines the figures.
struct Summary {
  std::vector<CompilationRow> compilations;
  std::vector<CompileTotalRow> totals;
  std::vector<GraphBreakRow> breaks;
  std::vector<StartUpRow> start_up;
  std::vector<PhaseRow> phases;
  std::vector<ImportRow> imports;
  TRACEWICK_FIELDS(compilations, totals, breaks, start_up, phases, imports)

  void add(const Input& input);
  void finish(Tables& tables);

 private:
  void add_compilations(const trace::Process& process);
  void add_phases(const trace::Process& process);
};

}  // namespace tracewick::analysis::compile
