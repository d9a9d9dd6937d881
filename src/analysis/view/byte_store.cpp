#include "analysis/view/byte_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <system_error>
#include <utility>

#include "trace/error.hpp"

namespace tracewick::analysis::view {
namespace {

std::string temporary_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

[[noreturn]] void fail() {
  const std::string cause = std::generic_category().message(errno);
  throw trace::FileError(temporary_folder(), "cannot hold the timeline's index: " + cause,
                         "Set TMPDIR to a folder with 10 bytes free for each event");
}

/// `call` is `pread` or `pwrite`.
template <typename Call, typename Byte>
void transfer(Call call, int file, std::span<Byte> bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t done = call(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) fail();
    bytes = bytes.subspan(done);
    offset += done;
  }
}

}  // namespace

ByteStore::~ByteStore() {
  if (file_ >= 0) ::close(file_);
}

std::uint64_t ByteStore::put(std::span<const std::byte> run) {
  const std::scoped_lock lock(putting_);
  if (used_ + run.size() > kPageBytes) turn_page();
  std::memcpy(pages_.back()->data() + used_, run.data(), run.size());
  return ((pages_.size() - 1) * kPageBytes) + std::exchange(used_, used_ + run.size());
}

void ByteStore::turn_page() {
  if (pages_.size() <= memory_pages_) {
    pages_.push_back(std::make_unique_for_overwrite<Page>());
  } else {
    if (file_ < 0) {
      std::string path = temporary_folder() + "/tracewick-XXXXXX";
      file_ = ::mkostemp(path.data(), O_CLOEXEC);
      if (file_ < 0) fail();
      ::unlink(path.c_str());
    }
    transfer(::pwrite, file_, std::span(*pages_.back()).first(used_),
             (pages_.size() - 1 - memory_pages_) * kPageBytes);
    std::unique_ptr<Page> reused = std::move(pages_.back());
    pages_.push_back(std::move(reused));
  }
  used_ = 0;
}

const std::byte* ByteStore::get(std::uint64_t address, std::span<std::byte> buffer) const {
  if (const auto& page = pages_[address / kPageBytes]) return page->data() + (address % kPageBytes);
  transfer(::pread, file_, buffer, address - (memory_pages_ * kPageBytes));
  return buffer.data();
}

}  // namespace tracewick::analysis::view
