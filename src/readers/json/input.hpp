#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "trace/progress.hpp"

namespace tracewick::readers::json {

/// Bytes, read once from first to last. Throws `BadInput`.
class Input {
 public:
  Input() = default;
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  Input(Input&&) = delete;
  Input& operator=(Input&&) = delete;
  virtual ~Input() = default;

  /// Gives fewer than `size` bytes only at the end.
  virtual std::size_t read(char* into, std::size_t size) = 0;
  /// After the last read: whether the gzip data was truncated.
  [[nodiscard]] virtual bool was_cut() const { return false; }
};

/// A file or a pipe. Advances `progress` by the bytes read.
std::unique_ptr<Input> file_input(const std::filesystem::path& path, trace::Progress& progress);

/// `bytes` must outlive the input.
std::unique_ptr<Input> memory_input(std::string_view bytes);

/// The UTF-8 text in `bytes`, which may be gzipped, begin with a byte order mark or be UTF-16.
std::unique_ptr<Input> decoded(std::unique_ptr<Input> bytes);

}  // namespace tracewick::readers::json
