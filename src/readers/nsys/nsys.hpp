#pragma once

// Nsight Systems' SQLite exports. All of these throw `json::BadInput`.

#include <filesystem>
#include <memory>

#include "readers/formats.hpp"
#include "readers/json/stream.hpp"
#include "readers/origin.hpp"

namespace tracewick::readers::nsys {

/// Whether the stream holds any SQLite database.
bool is_database(json::Stream& stream);
/// Whether the file is some other program's database. A gzipped file is assumed to be Nsight's.
bool is_other_database(const std::filesystem::path& file);

std::unique_ptr<trace::Part> read_export(json::Stream& stream, const ImportOptions& options);
Origin origin_of_export(const std::filesystem::path& file);

}  // namespace tracewick::readers::nsys
