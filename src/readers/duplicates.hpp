#pragma once

#include <filesystem>
#include <vector>

#include "readers/catalog.hpp"

namespace tracewick::readers {

/// Without the endings that compressors and archivers add, such as `.gz` and `.tar.zst`.
std::filesystem::path unpacked_name(std::filesystem::path path);

/// Of the files that hold the same events, keeps the best, and counts the others in it.
void drop_duplicates(std::vector<FoundFile>& files);

}  // namespace tracewick::readers
