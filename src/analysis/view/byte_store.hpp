#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "trace/scratch_file.hpp"

namespace tracewick::analysis::view {

/// Keeps short runs of bytes: in memory up to a budget, and the rest in an unlinked temporary file.
class ByteStore {
 public:
  static constexpr std::size_t kPageBytes = std::size_t{1} << 20U;
  /// This many bytes past the end of a run are safe to read.
  static constexpr std::size_t kSlack = 8;

  explicit ByteStore(std::size_t memory_bytes) : memory_pages_(memory_bytes / kPageBytes) {}

  /// Returns the run's address. Safe to call from several threads. Throws `FileError`.
  std::uint64_t put(std::span<const std::byte> run);
  /// Call only after the last `put`. `buffer` has the run's size, and is used if it is on disk.
  [[nodiscard]] const std::byte* get(std::uint64_t address, std::span<std::byte> buffer) const;

 private:
  using Page = std::array<std::byte, kPageBytes + kSlack>;

  void turn_page();

  std::size_t memory_pages_;
  std::mutex putting_;
  std::vector<std::unique_ptr<Page>> pages_;  // Null for those in the file.
  std::size_t used_ = kPageBytes;             // Of the last page.
  std::unique_ptr<trace::ScratchFile> file_;
};

}  // namespace tracewick::analysis::view
