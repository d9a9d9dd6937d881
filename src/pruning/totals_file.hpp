#pragma once

#include <filesystem>

#include "format/file.hpp"
#include "pruning/remains.hpp"

namespace tracewick::pruning {

/// Writes `remains` as the recording of a process without events, on the host and clock of `like`.
/// Throws `std::system_error`.
void write_totals_file(const std::filesystem::path& path, const Remains& remains,
                       const format::FileHeader& like);

}  // namespace tracewick::pruning
