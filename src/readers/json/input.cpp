#include "readers/json/input.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "readers/json/limits.hpp"

namespace tracewick::readers::json {
namespace {

class FileInput final : public Input {
 public:
  FileInput(const std::filesystem::path& path, trace::Progress& progress)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), progress_(progress) {
    if (descriptor_ < 0) fail();
    // Doubles the kernel's read-ahead. A pipe refuses, which does no harm.
    ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_SEQUENTIAL);
  }
  ~FileInput() override { ::close(descriptor_); }

  std::size_t read(char* into, std::size_t size) override {
    std::size_t filled = 0;
    while (filled < size) {
      const ssize_t got = ::read(descriptor_, into + filled, size - filled);
      if (got == 0) break;
      if (got > 0) filled += static_cast<std::size_t>(got);
      if (got < 0 && errno != EINTR) fail();
    }
    progress_.advance(filled);
    return filled;
  }

 private:
  [[noreturn]] static void fail() {
    throw BadInput(std::generic_category().message(errno), "Check the path and its permissions");
  }

  int descriptor_;
  trace::Progress& progress_;
};

class MemoryInput final : public Input {
 public:
  explicit MemoryInput(std::string_view bytes) : rest_(bytes) {}

  std::size_t read(char* into, std::size_t size) override {
    const std::size_t count = rest_.copy(into, size);
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

/// Shows the first bytes of an input without using them up.
class PeekedInput final : public Input {
 public:
  explicit PeekedInput(std::unique_ptr<Input> source) : source_(std::move(source)) {
    head_.resize(source_->read(head_.data(), head_.size()));
  }

  [[nodiscard]] bool starts_with(std::string_view mark) const { return head_.starts_with(mark); }
  bool skip(std::string_view mark) {
    if (!starts_with(mark)) return false;
    head_.erase(0, mark.size());
    return true;
  }

  std::size_t read(char* into, std::size_t size) override {
    const std::size_t count = head_.copy(into, size);
    head_.erase(0, count);
    return count + source_->read(into + count, size - count);
  }
  [[nodiscard]] bool was_cut() const override { return source_->was_cut(); }

 private:
  std::unique_ptr<Input> source_;
  std::string head_ = std::string(4, '\0');
};

/// A file that is cut off simply ends: the JSON reader notices and counts it.
class GzipInput final : public Input {
 public:
  explicit GzipInput(std::unique_ptr<Input> source) : source_(std::move(source)) {
    if (inflateInit2(&stream_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipInput() override { inflateEnd(&stream_); }

  std::size_t read(char* into, std::size_t size) override {
    stream_.next_out = reinterpret_cast<Bytef*>(into);
    stream_.avail_out = static_cast<uInt>(size);
    while (stream_.avail_out != 0 && refill()) {
      if (between_members_ && *stream_.next_in == 0) {  // Archivers pad with zeros.
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      between_members_ = status == Z_STREAM_END;
      if (between_members_) {
        inflateReset(&stream_);
      } else if (status != Z_OK) {
        throw BadInput(fmt::format("at byte {}, the gzip data is corrupt ({})", consumed(),
                                   stream_.msg != nullptr ? stream_.msg : zError(status)),
                       "Copy the file again from its source");
      }
    }
    inflated_ += size - stream_.avail_out;
    if (inflated_ > std::max(kAlwaysInflatedBytes, kMaxInflation * consumed())) {
      throw BadInput(fmt::format("at byte {}, the gzip data exceeds the limit of {} times its size "
                                 "when decompressed",
                                 consumed(), kMaxInflation),
                     "If it really is a trace, unpack it first");
    }
    return size - stream_.avail_out;
  }
  [[nodiscard]] bool was_cut() const override { return !between_members_; }

 private:
  [[nodiscard]] std::uint64_t consumed() const { return fetched_ - stream_.avail_in; }

  bool refill() {
    if (stream_.avail_in != 0) return true;
    stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
    stream_.avail_in = static_cast<uInt>(source_->read(packed_.data(), packed_.size()));
    fetched_ += stream_.avail_in;
    return stream_.avail_in != 0;
  }

  std::unique_ptr<Input> source_;
  std::vector<char> packed_ = std::vector<char>(std::size_t{64} << 10U);
  z_stream stream_{};
  std::uint64_t fetched_ = 0;
  std::uint64_t inflated_ = 0;
  bool between_members_ = false;
};

/// Converts UTF-16, which PowerShell's `>` writes, to UTF-8.
class Utf16Input final : public Input {
 public:
  explicit Utf16Input(std::unique_ptr<Input> source) : source_(std::move(source)) {}
  ~Utf16Input() override { iconv_close(converter_); }

  std::size_t read(char* into, std::size_t size) override {
    while (text_.size() < size && convert_more()) {
    }
    const std::size_t count = text_.copy(into, size);
    text_.erase(0, count);
    return count;
  }
  [[nodiscard]] bool was_cut() const override { return source_->was_cut(); }

 private:
  bool convert_more() {
    const std::size_t fresh = source_->read(&units_[unread_], units_.size() - unread_);
    std::array<char, 2 * kPieceBytes> converted{};
    char* from = units_.data();
    char* to = converted.data();
    std::size_t room = converted.size();
    unread_ += fresh;
    // EINVAL is a character whose second half is in the next piece.
    if (iconv(converter_, &from, &unread_, &to, &room) == SIZE_MAX && errno != EINVAL)
      throw BadInput("it is UTF-16 text that cannot be decoded", "Save it as UTF-8");
    std::memmove(units_.data(), from, unread_);
    text_.append(converted.data(), to);
    return fresh != 0;
  }

  static constexpr std::size_t kPieceBytes = 4096;

  std::unique_ptr<Input> source_;
  iconv_t converter_ = iconv_open("UTF-8", "UTF-16");
  std::array<char, kPieceBytes> units_{};
  std::size_t unread_ = 0;
  std::string text_;
};

}  // namespace

std::unique_ptr<Input> file_input(const std::filesystem::path& path, trace::Progress& progress) {
  return std::make_unique<FileInput>(path, progress);
}

std::unique_ptr<Input> memory_input(std::string_view bytes) {
  return std::make_unique<MemoryInput>(bytes);
}

std::unique_ptr<Input> decoded(std::unique_ptr<Input> bytes) {
  auto input = std::make_unique<PeekedInput>(std::move(bytes));
  if (input->starts_with("\x1f\x8b")) {
    input = std::make_unique<PeekedInput>(std::make_unique<GzipInput>(std::move(input)));
  }
  if (input->starts_with("\xff\xfe") || input->starts_with("\xfe\xff"))
    return std::make_unique<Utf16Input>(std::move(input));
  input->skip("\xef\xbb\xbf");
  return input;
}

}  // namespace tracewick::readers::json
