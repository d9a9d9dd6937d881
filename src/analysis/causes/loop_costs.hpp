#pragma once

#include <string>
#include <vector>

#include "analysis/causes/owners.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis {

/// One piece of the work in a loop's steady steps. The pieces do not overlap.
struct LoopCostRow {
  Owner owner;
  CostKind kind{};
  /// The user's function, and the line that was running in it most, or else that of its `def`.
  Text name, file;
  Number line;
  Text callee;  ///< The callee that has over half of the time.
  Nanos total_ns = 0;
  Nanos loop_ns = 0;          ///< The loop's time, of which `total_ns` is a part.
  Nanos slow_excess_ns = 0;   ///< What it added to slow steps.
  Number runs, period_steps;  ///< How often the work ran, if it is not in every step.
  /// The parts of `total_ns`. Where nothing tells the thread's state, it counts as computing.
  Nanos python_ns = 0, tiny_operator_ns = 0, operator_ns = 0, blocked_ns = 0, gil_ns = 0,
        off_cpu_ns = 0;
  bool knows_state = false;
  Number operator_calls;
  /// The backward pass of a function's own operators, which lies in the model's `total_ns`. It is
  /// known only if they take 4% of the loop.
  Number backward_ns;
  Text blocked_in, waits_for;
  TRACEWICK_FIELDS(owner, kind, name, file, line, callee, total_ns, loop_ns, slow_excess_ns, runs,
                   period_steps, python_ns, tiny_operator_ns, operator_ns, blocked_ns, gil_ns,
                   off_cpu_ns, knows_state, operator_calls, backward_ns, blocked_in, waits_for)
};

/// What each loop spends its time on, in the user's terms. For a process without steps, such as a
/// loader's worker, the rows cover its whole life.
struct LoopCosts {
  std::vector<LoopCostRow> rows;
  TRACEWICK_FIELDS(rows)

  void add(const Input& input);
  void finish(Tables& tables) { tables.emplace_back("loop_costs", std::move(rows)); }
};

}  // namespace tracewick::analysis
