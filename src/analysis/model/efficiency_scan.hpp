#pragma once

#include <map>
#include <vector>

#include "analysis/model/efficiency.hpp"

namespace tracewick::analysis::model {

/// The work of one step's operators.
struct StepWork {
  double flops = 0, recomputed_flops = 0;         ///< Both exclude evaluation.
  Nanos on_host = 0, on_gpu = 0;                  ///< All its operators, and all its kernels.
  Nanos counted_on_host = 0, counted_on_gpu = 0;  ///< The part that has a formula.
  bool has_shapes = false;
  bool lacks_shapes = false;  ///< An operator that counts FLOPs had no shapes.
};

struct ProcessWork {
  /// By position in the process's steps. The last entry is for work outside any step.
  std::vector<StepWork> steps;
  std::map<ShapeKey, ShapeTotals> shapes;
};

ProcessWork scan_work(const Input& input);

}  // namespace tracewick::analysis::model
