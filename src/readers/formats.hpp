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
  std::filesystem::path path;           ///< Optional. A plain database is read in place.
  trace::Progress* progress = nullptr;  ///< For a database that is read in place.
  // Only the options below can change the result.
  std::string file_name;                   ///< May contain the rank.
  std::optional<std::int64_t> first_rank;  ///< For a database that states no ranks.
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
  kExport,      ///< Our own export, as Chrome JSON.
  kDump,        ///< One rank's latest collectives, from torch's Flight Recorder.
  kSnapshot,    ///< A memory snapshot of torch's allocator.
  kPickle,      ///< Any other pickle.
};

/// Whether the file holds events or a compiler's log, so that an `Origin` can be read from it.
constexpr bool is_import(Content content) {
  return content == Content::kTimeline || content == Content::kCompileLog ||
         content == Content::kExport || content == Content::kDatabase;
}

constexpr bool can_be_imported(Content content) {
  return is_import(content) || content == Content::kDump || content == Content::kSnapshot;
}

/// Recognises a file's format, even if the file is unusable. It consumes a pipe's data.
Content content_of(const std::filesystem::path& file);

/// Reads any format but our own recordings, plain or gzipped. Throws `json::BadInput`.
std::unique_ptr<trace::Part> read_import(std::unique_ptr<json::Input> bytes,
                                         const ImportOptions& options = {});

trace::PartSource import_source(const std::filesystem::path& file, std::uint64_t bytes,
                                std::optional<std::int64_t> first_rank = std::nullopt);

}  // namespace tracewick::readers
