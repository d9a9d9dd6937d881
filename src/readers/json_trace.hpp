#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

#include "readers/imported/row_store.hpp"
#include "readers/json/input.hpp"
#include "readers/json/records.hpp"
#include "trace/part.hpp"

namespace tracewick::readers {

/// None of these changes the result.
struct JsonOptions {
  json::Batching batching;
  std::size_t row_memory_bytes = imported::kRowMemoryBytes;
};

/// Reads a trace in any of the JSON formats, or a `TORCH_TRACE` log, plain or gzipped.
/// Throws `json::BadInput`.
std::unique_ptr<trace::Part> read_json_trace(std::unique_ptr<json::Input> bytes,
                                             const JsonOptions& options = {},
                                             std::string_view file_name = {});

/// Whether a file in a folder is meant to be a trace, be it usable or not.
bool looks_like_json_trace(const std::filesystem::path& file);

trace::PartSource json_source(const std::filesystem::path& file);

}  // namespace tracewick::readers
