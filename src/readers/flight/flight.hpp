#pragma once

// Dumps of torch's Flight Recorder: one file for each rank, with its latest collectives.

#include <memory>
#include <string_view>

#include "readers/flight/dump.hpp"
#include "readers/json/stream.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::flight {

/// Python's own unpickler, with every global refused. The bindings set it. Throws `BadInput`.
inline Dump (*unpickle)(std::string_view bytes) = nullptr;

/// Recognises both pickled and JSON dumps.
bool is_dump(json::Stream& stream);

std::unique_ptr<trace::Part> read_dump(json::Stream& stream, std::string_view file_name);

}  // namespace tracewick::readers::flight
