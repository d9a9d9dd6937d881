#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/details.hpp"

namespace tracewick::trace {

struct OperatorInput {
  std::vector<std::int64_t> sizes;   ///< Empty for a list of tensors.
  std::vector<std::int64_t> values;  ///< The values of a number, a flag or a list of them, if kept.
  std::string_view precision;
  int element_bytes = 0;  ///< 0 unless it is a tensor.

  [[nodiscard]] double elements() const;
  [[nodiscard]] double bytes() const { return elements() * element_bytes; }
};

bool has_shapes(const Details& details);
/// Empty if the details have no shapes.
std::vector<OperatorInput> inputs_of(const Details& details, DetailId id);

}  // namespace tracewick::trace
