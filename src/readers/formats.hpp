#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "readers/imported/row_store.hpp"
#include "readers/json/input.hpp"
#include "readers/json/records.hpp"
#include "trace/part.hpp"

namespace tracewick::readers {

struct ImportOptions {
  json::Batching batching;
  std::size_t row_memory_bytes = imported::kRowMemoryBytes;
  std::string file_name;  ///< It may tell a rank. Nothing else here changes the result.
};

enum class Content : std::uint8_t {
  kOther,
  kUnreadable,
  kArchive,  ///< Packed in a way that we do not read.
  kRecording,
  kTimeline,    ///< Another tool's events.
  kCompileLog,  ///< Compilations without a timeline.
  kExport,      ///< Our own, as Chrome JSON.
  kDump,        ///< One rank's latest collectives, from torch's Flight Recorder.
  kSnapshot,    ///< Of the memory that torch's allocator holds.
  kPickle,      ///< Any other.
};

/// A file of events or of a compiler's log, which tells of its origin at its start.
constexpr bool is_import(Content content) {
  return content == Content::kTimeline || content == Content::kCompileLog ||
         content == Content::kExport;
}

constexpr bool can_be_imported(Content content) {
  return is_import(content) || content == Content::kDump || content == Content::kSnapshot;
}

/// What a file is meant to be, be it usable or not. It uses up a pipe.
Content content_of(const std::filesystem::path& file);

/// Reads any format but our own recordings, plain or gzipped. Throws `json::BadInput`.
std::unique_ptr<trace::Part> read_import(std::unique_ptr<json::Input> bytes,
                                         const ImportOptions& options = {});

trace::PartSource import_source(const std::filesystem::path& file, std::uint64_t bytes);

}  // namespace tracewick::readers
