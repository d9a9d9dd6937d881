#pragma once

#include <map>
#include <string>

#include "analysis/input.hpp"

namespace tracewick::analysis::model {

/// The times of one module and its submodules, on the host or on GPUs.
struct ModuleTimes {
  Nanos forward = 0, backward = 0, evaluation = 0, recomputation = 0;
  Nanos in_steady_steps = 0;  ///< Excludes evaluation. Without steps, it covers the process.
  TRACEWICK_FIELDS(forward, backward, evaluation, recomputation, in_steady_steps)
};

struct ModuleTotals {
  std::int64_t calls = 0;
  ModuleTimes host, gpu;
  bool is_compiled = false;
  TRACEWICK_FIELDS(calls, host, gpu, is_compiled)
};

/// The forward and backward time of each module, summed over processes.
struct Modules {
  std::map<std::string, ModuleTotals> by_path;
  /// The steady steps whose events are held, summed over processes.
  std::int64_t steady_steps = 0;
  bool has_gpu = false;
  bool lacks_events = false;
  bool lacks_sequences = false;  ///< Backward operators cannot be linked to modules.
  TRACEWICK_FIELDS(by_path, steady_steps, has_gpu, lacks_events, lacks_sequences)

  void add(const Input& input);
  void finish(Tables& tables) const;

  /// The time per step, on the GPU if there is one. Without steps it is the total.
  [[nodiscard]] Nanos step_time(const ModuleTotals& totals) const {
    return (has_gpu ? totals.gpu : totals.host).in_steady_steps /
           std::max<std::int64_t>(1, steady_steps);
  }
};

}  // namespace tracewick::analysis::model
