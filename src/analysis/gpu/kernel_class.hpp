#pragma once

#include <string_view>

namespace tracewick::analysis::gpu {

/// `communication`, `attention`, `convolution`, `matmul`, ... or `other`, going by the name.
std::string_view kernel_class(std::string_view kernel);

}  // namespace tracewick::analysis::gpu
