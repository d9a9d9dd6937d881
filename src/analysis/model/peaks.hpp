#pragma once

#include <optional>
#include <string_view>

namespace tracewick::analysis::model {

/// Dense FLOP/s by the data sheet. Nothing for a GPU or a precision that
/// src/analysis/model/README.md does not list.
std::optional<double> peak_flops(std::string_view gpu, std::string_view precision);
std::optional<double> peak_bandwidth(std::string_view gpu);

}  // namespace tracewick::analysis::model
