#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace tracewick::readers {

/// A file in `$TMPDIR` that is unlinked before anything is written. Throws `json::BadInput`.
class ScratchFile {
 public:
  /// `use_name` is for a library that can only open a file by its name.
  explicit ScratchFile(const std::function<void(const std::string&)>& use_name = {});
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ScratchFile(ScratchFile&&) = delete;
  ScratchFile& operator=(ScratchFile&&) = delete;
  ~ScratchFile();

  void append(std::string_view bytes) const;
  /// The caller must close the descriptor.
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_ = -1;
};

}  // namespace tracewick::readers
