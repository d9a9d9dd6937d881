#pragma once

#include <filesystem>

#include "trace/part.hpp"
#include "writers/cut.hpp"

namespace tracewick::writers {

/// The trace as if it held only what the cut keeps, so that an analysis can run on that.
/// Reads every part, unless the cut keeps everything. Throws as `apply` does.
trace::Trace narrowed(const trace::Trace& whole, const Cut& cut,
                      const std::filesystem::path& output, trace::Progress& progress);

}  // namespace tracewick::writers
