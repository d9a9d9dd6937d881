#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <forward_list>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "format/codec.hpp"

namespace tracewick::recorder {

/// One process's file, as memory. It holds no descriptor between calls: the job may close any
/// descriptor and reuse its number.
///
/// Normally the memory is a shared mapping of reserved space. Where such a mapping could fault or
/// go unseen by other hosts, it is ordinary memory that `write_out` copies to the file.
class TraceFile {
 public:
  /// Throws `std::system_error`, as do `add_chunk` and `write_out`. A file that it could create
  /// but not fill stays, so that the report can name it.
  explicit TraceFile(std::string path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  TraceFile(TraceFile&&) = delete;
  TraceFile& operator=(TraceFile&&) = delete;
  ~TraceFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] format::FileHeader& header() const { return *header_; }
  [[nodiscard]] bool is_buffered() const { return buffered_; }
  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

  /// Zeroed. Reserves space ahead for at most `chunks_expected` chunks.
  format::Chunk& add_chunk(std::size_t chunks_expected);
  /// Gives back the space reserved ahead.
  void trim() noexcept;
  /// One thread at a time.
  void write_out();
  /// In a forked child: cuts the memory off from the parent's file.
  void disown() noexcept;
  /// For a disowned file, which is never destroyed. It takes no lock.
  void unmap() noexcept;

 private:
  class Descriptor;
  /// What `write_out` last wrote of a chunk.
  struct Written {
    std::uint64_t sequence = 0;
    std::size_t hash = 0;
    bool sealed = false;
    bool kept = false;
  };

  [[nodiscard]] Descriptor reopen() const;
  std::byte* extend(std::size_t offset, std::size_t bytes);
  void fault_in_ahead() noexcept;

  std::string path_;
  ino_t inode_ = 0;
  bool buffered_ = false;
  format::FileHeader* header_ = nullptr;
  std::atomic<std::size_t> used_bytes_ = 0;

  std::mutex mutex_;
  /// A list, which a forked child can walk even if another thread was adding to it.
  std::forward_list<std::span<std::byte>> mappings_;
  std::vector<format::Chunk*> chunks_;
  std::span<format::Chunk> reserved_;
  std::size_t faulted_in_to_ = 0;  ///< An offset in the file.

  std::vector<Written> written_;
};

/// Stores the status of a process that has stopped writing. Does nothing if the write fails.
void write_exit_status(const std::string& path, int status) noexcept;

/// Why a file in `folder` would be written through a buffer; empty if it would be mapped.
std::string_view reason_to_buffer(const std::string& folder);

}  // namespace tracewick::recorder
