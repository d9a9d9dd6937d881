#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "format/codec.hpp"
#include "readers/wick/unpack.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

/// How many placeholder frames belong below those that a segment lists in `frames`. Only a full
/// list omits frames, so a damaged depth cannot use much more memory than the file's size.
inline std::size_t unknown_frames(const format::Segment& segment, std::string_view frames) {
  constexpr std::size_t kMost = 1U << 16U;
  const std::size_t listed = frames.size() / sizeof(format::ListedFrame);
  if (listed < format::kMaxListedFrames || listed > segment.depth) return 0;
  return std::min(segment.depth - listed, kMost);
}

/// Reads by copying, not mapping: the job may be rewriting or trimming the file.
class ProcessFile {
 public:
  /// Lets a gzipped file be opened again without unpacking it again.
  struct Location {
    std::filesystem::path path;
    SharedDescriptor unpacked;
  };

  /// Throws `FileError` if it cannot be opened. Only `needed_bytes` of a gzipped file are unpacked.
  explicit ProcessFile(const std::filesystem::path& path, std::size_t needed_bytes = SIZE_MAX)
      : ProcessFile(Location{path}, needed_bytes) {}
  explicit ProcessFile(Location location, std::size_t needed_bytes = SIZE_MAX);
  ProcessFile(const ProcessFile&) = delete;
  ProcessFile& operator=(const ProcessFile&) = delete;
  ~ProcessFile();

  [[nodiscard]] const Location& location() const { return location_; }
  [[nodiscard]] std::size_t size() const;
  /// Includes a last chunk that was cut short.
  [[nodiscard]] std::size_t chunk_count() const;
  [[nodiscard]] bool is_cut_short() const;

  /// Nothing if it is incomplete or not ours. Throws `FileError` for a later version.
  [[nodiscard]] std::optional<format::FileHeader> header() const;
  [[nodiscard]] format::ChunkHeader chunk_header(std::size_t index) const;
  /// Copies the records that are complete. False if the chunk was reused meanwhile.
  bool read_chunk(std::size_t index, format::Chunk& chunk) const;

 private:
  /// Fills what lies beyond the end of the file with zeros, and returns the bytes really read.
  std::size_t read(void* into, std::size_t bytes, std::size_t offset) const;

  Location location_;
  int descriptor_ = -1;
};

/// Whether a walk that ended after `used` units was stopped by damage, with records still to come.
bool is_walk_cut_short(const format::Chunk& chunk, std::size_t used);

trace::ProcessState state_of(const format::FileHeader& header);

}  // namespace tracewick::readers::wick
