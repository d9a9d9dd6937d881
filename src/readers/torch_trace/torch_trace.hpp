#pragma once

#include <memory>
#include <string_view>

#include "readers/json/stream.hpp"
#include "trace/part.hpp"

/// The structured logs that `TORCH_TRACE=folder` makes torch.compile write.
namespace tracewick::readers::torch_trace {

/// Consumes nothing from the stream.
bool is_log(json::Stream& stream);

/// The part has compilations and no tracks. `file_name` may tell a rank that the records do not.
std::unique_ptr<trace::Part> read_log(json::Stream& stream, std::string_view file_name);

}  // namespace tracewick::readers::torch_trace
