#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>

namespace tracewick::trace {

/// A file in `$TMPDIR` that is unlinked before anything is written. Throws `FileError`.
class ScratchFile {
 public:
  /// `purpose` completes "cannot ..." in an error. `use_name` is for a library that can only open a
  /// file by its name.
  explicit ScratchFile(std::string purpose,
                       const std::function<void(const std::string&)>& use_name = {});
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ScratchFile(ScratchFile&&) = delete;
  ScratchFile& operator=(ScratchFile&&) = delete;
  ~ScratchFile();

  void write(std::span<const std::byte> bytes, std::uint64_t offset) const;
  void read(std::span<std::byte> bytes, std::uint64_t offset) const;
  /// The caller must close the descriptor.
  int release() { return std::exchange(descriptor_, -1); }

 private:
  std::string purpose_;
  int descriptor_ = -1;
};

}  // namespace tracewick::trace
