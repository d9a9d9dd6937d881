#pragma once

#include <filesystem>
#include <span>

#include "readers/wick/wick.hpp"
#include "trace/part.hpp"

namespace tracewick::readers {

/// Recognises the trace files among `paths` and in the folders among them, by content.
/// Other files in a folder are passed over, and copies count once.
/// Throws `FileError` for a path that yields nothing, and for a folder of separate runs.
trace::Trace find_trace(std::span<const std::filesystem::path> paths,
                        wick::Depth depth = wick::Depth::kWhole);

}  // namespace tracewick::readers
