#include "trace/scratch_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "trace/error.hpp"

namespace tracewick::trace {
namespace {

std::string temporary_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

[[noreturn]] void fail_to(const std::string& purpose) {
  const std::string cause = std::generic_category().message(errno);
  throw FileError(temporary_folder(), "cannot " + purpose + ": " + cause,
                  "Set TMPDIR to a folder with free space");
}

/// Repeats `pread` or `pwrite` until all the bytes have moved.
template <typename Call, typename Byte>
bool transfer(Call call, int file, std::span<Byte> bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t moved = call(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes = bytes.subspan(moved);
    offset += moved;
  }
  return true;
}

}  // namespace

ScratchFile::ScratchFile(std::string purpose,
                         const std::function<void(const std::string&)>& use_name)
    : purpose_(std::move(purpose)) {
  std::string name = temporary_folder() + "/tracewick-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_to(purpose_);
  try {
    if (use_name) use_name(name);
  } catch (...) {
    ::unlink(name.c_str());
    ::close(descriptor_);
    throw;
  }
  ::unlink(name.c_str());
}

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void ScratchFile::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  if (!transfer(::pwrite, descriptor_, bytes, offset)) fail_to(purpose_);
}

void ScratchFile::read(std::span<std::byte> bytes, std::uint64_t offset) const {
  if (!transfer(::pread, descriptor_, bytes, offset)) fail_to(purpose_);
}

}  // namespace tracewick::trace
