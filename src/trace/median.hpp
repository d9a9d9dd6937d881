#pragma once

#include <algorithm>
#include <vector>

namespace tracewick::trace {

/// `values` must not be empty.
template <typename Number>
Number median_of(std::vector<Number> values) {
  const auto upper = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, upper);
  return values.size() % 2 != 0 ? *upper : (*upper + *std::max_element(values.begin(), upper)) / 2;
}

}  // namespace tracewick::trace
