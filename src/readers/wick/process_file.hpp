#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "format/codec.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

/// Bounds what a segment's damaged depth can make us allocate.
inline constexpr std::size_t kMostUnknownFrames = 1U << 16U;

/// Reads by copying, not mapping: the job may be rewriting or trimming the file.
class ProcessFile {
 public:
  /// Throws `FileError` if it cannot be opened.
  explicit ProcessFile(std::filesystem::path path);
  ProcessFile(const ProcessFile&) = delete;
  ProcessFile& operator=(const ProcessFile&) = delete;
  ~ProcessFile();

  [[nodiscard]] std::size_t size() const;
  /// Counts a last chunk that was cut short.
  [[nodiscard]] std::size_t chunk_count() const;
  [[nodiscard]] bool is_cut_short() const;

  [[nodiscard]] bool has_magic() const;
  /// Nothing if it is incomplete or not ours. Throws `FileError` for a later version.
  [[nodiscard]] std::optional<format::FileHeader> header() const;
  [[nodiscard]] format::ChunkHeader chunk_header(std::size_t index) const;
  /// Copies the records that are complete. False if the chunk was reused meanwhile.
  bool read_chunk(std::size_t index, format::Chunk& chunk) const;

 private:
  /// Fills what lies beyond the end of the file with zeros, and returns the bytes really read.
  std::size_t read(void* into, std::size_t bytes, std::size_t offset) const;

  std::filesystem::path path_;
  int descriptor_;
};

trace::ProcessState state_of(const format::FileHeader& header);

}  // namespace tracewick::readers::wick
