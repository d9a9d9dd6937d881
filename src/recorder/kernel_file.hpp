#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tracewick::recorder {

/// A short file of /proc or /sys that one thread reads again and again.
class KernelFile {
 public:
  KernelFile() = default;
  /// Set `stays_open` only on a thread that has its own descriptor table.
  explicit KernelFile(std::string path, bool stays_open = false)
      : path_(std::move(path)), stays_open_(stays_open) {}
  KernelFile(const KernelFile&) = delete;
  KernelFile& operator=(const KernelFile&) = delete;
  ~KernelFile() { release(); }

  /// Empty if it cannot be read. Valid until the next call.
  std::string_view read() {
    if (descriptor_ < 0) descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    const ssize_t size = descriptor_ < 0 ? 0 : pread(descriptor_, text_.data(), text_.size(), 0);
    if (!stays_open_) release();
    return {text_.data(), size < 0 ? 0 : static_cast<std::size_t>(size)};
  }

 private:
  void release() {
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
  }

  std::string path_;
  bool stays_open_ = false;
  int descriptor_ = -1;
  std::array<char, 4096> text_{};
};

/// Parses the word at `position` as a decimal number, or as hexadecimal after `0x`.
inline std::optional<std::int64_t> number_in(std::string_view text, unsigned position = 0) {
  for (; position > 0; --position) {
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos) return std::nullopt;
    text.remove_prefix(space + 1);
  }
  const bool is_hexadecimal = text.starts_with("0x");
  if (is_hexadecimal) text.remove_prefix(2);
  std::int64_t number = 0;
  const auto result = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()),
                                      number, is_hexadecimal ? 16 : 10);
  return result.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

}  // namespace tracewick::recorder
