#pragma once

// How much work torch's operators do, from their inputs' shapes. src/analysis/model/README.md has
// the formulas.

#include <cstdint>
#include <optional>
#include <string_view>

#include "trace/details.hpp"

namespace tracewick::trace {

enum class OperatorKind : std::uint8_t {
  kMatrixProduct,
  kConvolution,
  kAttention,
  // The rest are bound by memory, and count no FLOPs.
  kSoftmax,
  kMemory,
};
std::string_view label_of(OperatorKind kind);
constexpr bool counts_flops(OperatorKind kind) { return kind < OperatorKind::kSoftmax; }

struct OperatorWork {
  OperatorKind kind{};
  double flops = 0;
  double bytes = 0;            ///< Each input read once, and each output written once.
  std::string_view precision;  ///< `fp32`, `bf16` and so on, or empty.
  // Sizes that are misaligned for tensor cores, in a matrix product large enough for them. Else 0.
  std::int64_t odd_columns = 0;
  std::int64_t odd_inner_size = 0;
};

/// Whether this is what an operator calls to get at the parts of a sparse tensor.
bool reads_sparse_tensor(std::string_view name);
/// Nothing for an operator without a formula.
std::optional<OperatorKind> kind_of_operator(std::string_view name);
/// Nothing for an operator without a formula, or if the details lack what the formula needs.
std::optional<OperatorWork> work_of(std::string_view name, const Details& details, DetailId id);

}  // namespace tracewick::trace
