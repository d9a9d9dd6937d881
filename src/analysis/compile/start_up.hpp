#pragma once

#include <cstdint>
#include <optional>

#include "trace/part.hpp"

namespace tracewick::analysis::compile {

/// The time from a process's start to its first steady step, or without one to the end of its last
/// compilation. The four parts sum to `duration`.
struct StartUp {
  std::optional<std::int64_t> first_steady_step;
  trace::Nanos duration = 0;
  trace::Nanos imports = 0;  ///< Without those that the compiler makes.
  trace::Nanos compile = 0;
  trace::Nanos warm_up = 0;  ///< What is left of the steps.
  trace::Nanos other = 0;
};

/// Nothing if the trace does not hold the process's beginning, or nothing marks the end.
std::optional<StartUp> start_up_of(const trace::Process& process);

}  // namespace tracewick::analysis::compile
