#pragma once

#include <string>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// A batch this many times larger can make a step slow, since attention is quadratic in the length.
inline constexpr double kLargerBatch = 1.2;

/// Takes each step's batch from the input of its first layer. It is for a trace that has operators'
/// shapes but no records of batches.
std::vector<trace::Batch> batches_from_shapes(const trace::Part& part,
                                              const trace::Process& process);

/// Null if it is not known.
const trace::Batch* batch_of_step(const trace::Process& process, std::int64_t step);

/// What the model was given in a loop's steady steps.
struct BatchRow {
  Owner owner;
  std::string smallest, median, largest;  ///< Such as `4x128`.
  std::int64_t mean_elements = 0;
  /// The slow steps whose batches are larger than usual, what they took beyond the median step, and
  /// how many times as large as the median their batches are.
  std::int64_t slow_steps = 0;
  Nanos slow_excess_ns = 0;
  std::optional<double> slow_ratio;
  TRACEWICK_FIELDS(owner, smallest, median, largest, mean_elements, slow_steps, slow_excess_ns,
                   slow_ratio)
};

struct BatchSizes {
  std::vector<BatchRow> rows;
  TRACEWICK_FIELDS(rows)

  void add(const Input& input);
  void finish(Tables& tables) { tables.emplace_back("batches", std::move(rows)); }
};

}  // namespace tracewick::analysis
