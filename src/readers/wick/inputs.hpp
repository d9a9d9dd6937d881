#pragma once

#include <string_view>

#include "readers/wick/sparse_streams.hpp"

namespace tracewick::readers::wick {

/// The shapes and types in the payload of an `Inputs` record.
trace::Arguments decode_inputs(std::string_view payload, const NameMap& ids,
                               const trace::Names& names);

}  // namespace tracewick::readers::wick
