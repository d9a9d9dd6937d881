#pragma once

#include <filesystem>
#include <vector>

#include "readers/catalog.hpp"

namespace tracewick::readers {

/// The path without the endings of compressors and archivers, such as `.gz` and `.tar.zst`.
std::filesystem::path unpacked_name(std::filesystem::path path);

/// Keeps the best of the files that hold the same events, and counts the rest in its `duplicates`.
void drop_duplicates(std::vector<FoundFile>& files);

}  // namespace tracewick::readers
