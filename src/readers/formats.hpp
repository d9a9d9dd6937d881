#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "readers/imported/row_store.hpp"
#include "readers/json/input.hpp"
#include "readers/json/records.hpp"
#include "trace/part.hpp"

namespace tracewick::readers {

struct ImportOptions {
  json::Batching batching;
  std::size_t row_memory_bytes = imported::kRowMemoryBytes;
  std::filesystem::path path;           ///< If there is one. A plain database is read in place.
  trace::Progress* progress = nullptr;  ///< For what is read in place.
  // Only these change the result.
  std::string file_name;                   ///< It may tell a rank.
  std::optional<std::int64_t> first_rank;  ///< For a database's processes, if they state none.
};

enum class Content : std::uint8_t {
  kOther,
  kUnreadable,
  kArchive,  ///< Packed in a way that we do not read.
  kUnread,   ///< Another profiler's format, which must be converted first.
  kRecording,
  kDatabase,    ///< Nsight Systems' export.
  kTimeline,    ///< Another tool's events.
  kCompileLog,  ///< Compilations without a timeline.
  kExport,      ///< Our own, as Chrome JSON.
  kDump,        ///< One rank's latest collectives, from torch's Flight Recorder.
  kSnapshot,    ///< Of the memory that torch's allocator holds.
  kPickle,      ///< Any other.
};

/// A file of events or of a compiler's log, which tells of its origin.
constexpr bool is_import(Content content) {
  return content == Content::kTimeline || content == Content::kCompileLog ||
         content == Content::kExport || content == Content::kDatabase;
}

constexpr bool can_be_imported(Content content) {
  return is_import(content) || content == Content::kDump || content == Content::kSnapshot;
}

/// What a file is meant to be, be it usable or not. It uses up a pipe.
Content content_of(const std::filesystem::path& file);

/// Reads any format but our own recordings, plain or gzipped. Throws `json::BadInput`.
std::unique_ptr<trace::Part> read_import(std::unique_ptr<json::Input> bytes,
                                         const ImportOptions& options = {});

trace::PartSource import_source(const std::filesystem::path& file, std::uint64_t bytes,
                                std::optional<std::int64_t> first_rank = std::nullopt);

}  // namespace tracewick::readers
