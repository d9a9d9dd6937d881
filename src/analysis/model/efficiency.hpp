#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/input.hpp"
#include "trace/operator_work.hpp"

namespace tracewick::analysis::model {

/// The calls of one operator with the same inputs.
struct ShapeKey {
  std::string operator_, input_dims;
  trace::OperatorKind kind{};
  std::string precision;
  std::string device;  ///< `cpu`, or the GPU's name, or `gpu`.
  std::int64_t odd_size = 0;
  friend auto operator<=>(const ShapeKey&, const ShapeKey&) = default;
  TRACEWICK_FIELDS(operator_, input_dims, kind, precision, device, odd_size)
};

struct ShapeTotals {
  std::int64_t calls = 0;
  double flops = 0, bytes = 0;
  Nanos time = 0;
  TRACEWICK_FIELDS(calls, flops, bytes, time)
};

/// Of a process's steady steps that have their shapes, or without any of all operators that do.
struct ModelFlopsRow {
  Owner owner;
  std::string device, precision;
  std::int64_t steps = 0;
  Number flops_per_step, recomputed_flops_per_step;
  double flops_per_second = 0;
  std::optional<double> peak_flops_per_second, utilization;
  Nanos operator_ns =
      0;  ///< Of all operators with shapes, warm-up included: their kernels, or on a CPU their own.
  double share_without_formula = 0;
  TRACEWICK_FIELDS(owner, device, precision, steps, flops_per_step, recomputed_flops_per_step,
                   flops_per_second, peak_flops_per_second, utilization, operator_ns,
                   share_without_formula)
};

/// The work that operators did, against the time that it took.
struct Efficiency {
  std::map<ShapeKey, ShapeTotals> shapes;
  std::vector<ModelFlopsRow> models;
  TRACEWICK_FIELDS(shapes, models)

  void add(const Input& input);
  void finish(Tables& tables);
};

std::string device_of(const trace::Process& process, bool on_gpu);
/// In a backward pass, the inner size may be the batch's, which lies across the rows in memory.
ShapeKey key_of(const trace::Part& part, const trace::Slice& call, const trace::OperatorWork& work,
                bool is_in_backward);

}  // namespace tracewick::analysis::model
