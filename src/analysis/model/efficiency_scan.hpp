#pragma once

#include <map>
#include <vector>

#include "analysis/model/efficiency.hpp"

namespace tracewick::analysis::model {

/// Of the operators of one step.
struct StepWork {
  double flops = 0, recomputed_flops = 0;         ///< Neither has an evaluation's.
  Nanos on_host = 0, on_gpu = 0;                  ///< All its operators, and all its kernels.
  Nanos counted_on_host = 0, counted_on_gpu = 0;  ///< What of those had a formula.
  bool has_shapes = false;
  bool lacks_shapes = false;  ///< Of an operator that counts FLOPs.
};

struct ProcessWork {
  /// By position in the process's steps, and last for all that lies outside them.
  std::vector<StepWork> steps;
  std::map<ShapeKey, ShapeTotals> shapes;
};

ProcessWork scan_work(const Input& input);

}  // namespace tracewick::analysis::model
