#pragma once

#include <algorithm>
#include <vector>

namespace tracewick::trace {

/// Of at least one value.
template <typename Number>
Number median_of(std::vector<Number> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace tracewick::trace
