#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/input.hpp"
#include "trace/allocation_site.hpp"

namespace tracewick::analysis::model {

struct StepPhaseRow {
  Owner owner;
  trace::Phase phase{};
  Nanos total_ns = 0;
  Nanos step_ns = 0;  ///< In the mean steady step.
  Number gpu_ns, step_gpu_ns;
  bool estimated = false;
  TRACEWICK_FIELDS(owner, phase, total_ns, step_ns, gpu_ns, step_gpu_ns, estimated)
};

struct ThroughputRow {
  Owner owner;
  double samples_per_second = 0;
  std::optional<double> tokens_per_second;
  double batches_per_step = 1;
  std::string counted;
  TRACEWICK_FIELDS(owner, samples_per_second, tokens_per_second, batches_per_step, counted)
};

/// Where each loop's time goes, in the terms of training, and how much data it gets through.
struct StepPhases {
  std::vector<StepPhaseRow> rows;
  std::vector<ThroughputRow> throughput;
  TRACEWICK_FIELDS(rows, throughput)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::model
