#pragma once

// Other profilers' formats that are recognised only to say how to convert them.

#include "readers/json/stream.hpp"

namespace tracewick::readers {

bool is_nsight_report(json::Stream& stream);
bool is_rocpd(json::Stream& stream);
bool is_xplane(json::Stream& stream);
bool is_perfetto(json::Stream& stream);

}  // namespace tracewick::readers
