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

/// Covers a process's steady steps that have shapes, or failing those, all operators with shapes.
struct ModelFlopsRow {
  Owner owner;
  std::string device, precision;
  std::int64_t steps = 0;
  Number flops_per_step, recomputed_flops_per_step;
  double flops_per_second = 0;
  std::optional<double> peak_flops_per_second, utilization;
  /// The time of all operators with shapes, warm-up included. With a GPU it is their kernels' time.
  Nanos operator_ns = 0;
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
/// In a backward pass an odd inner size is ignored: it may be the batch size, which does not affect
/// the alignment of rows in memory.
ShapeKey key_of(const trace::Part& part, const trace::Slice& call, const trace::OperatorWork& work,
                bool is_in_backward);

}  // namespace tracewick::analysis::model
