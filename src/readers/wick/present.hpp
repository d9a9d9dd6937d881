#pragma once

#include <filesystem>
#include <memory>

#include "readers/wick/recorded_part.hpp"

namespace tracewick::readers::wick {

/// Reads only the newest chunks of each stream. See `Depth::kPresent`.
std::unique_ptr<trace::Part> open_present(const std::filesystem::path& path,
                                          const Placement& placement);

}  // namespace tracewick::readers::wick
