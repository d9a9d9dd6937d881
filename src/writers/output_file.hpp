#pragma once

#include <filesystem>
#include <string_view>

namespace tracewick::writers {

/// A file that appears whole or not at all, and that only its owner can read. Every failure is a
/// `FileError`.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  OutputFile(OutputFile&&) = delete;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Replaces whatever had the name before.
  void commit();

 private:
  [[noreturn]] void fail(int error) const;

  std::filesystem::path path_;
  std::filesystem::path target_;     // `path_` with its links followed.
  std::filesystem::path temporary_;  // Empty for a pipe or a device, which is written in place.
  bool nameless_ = false;
  int descriptor_ = -1;
};

}  // namespace tracewick::writers
