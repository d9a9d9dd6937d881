#pragma once

#include <cstdint>
#include <optional>

#include "trace/part.hpp"
#include "trace/table.hpp"

namespace tracewick::analysis::compile {

/// The time from a process's start to its first steady step, or without one to the end of its last
/// compilation. The four parts sum to `duration_ns`.
struct StartUpRow {
  trace::Owner owner;
  trace::Number first_steady_step;
  trace::Nanos duration_ns = 0;
  trace::Nanos import_ns = 0;  ///< Excludes the compiler's own imports.
  trace::Nanos compile_ns = 0;
  trace::Nanos warm_up_ns = 0;  ///< The rest of the warm-up steps.
  trace::Nanos other_ns = 0;
  TRACEWICK_FIELDS(owner, first_steady_step, duration_ns, import_ns, compile_ns, warm_up_ns,
                   other_ns)
};

/// Empty if the trace lacks the process's beginning, or has no steady step and no compilation.
std::optional<StartUpRow> start_up_of(const trace::Process& process);

}  // namespace tracewick::analysis::compile
