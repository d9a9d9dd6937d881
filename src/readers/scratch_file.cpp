#include "readers/scratch_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "readers/json/limits.hpp"

namespace tracewick::readers {
namespace {

[[noreturn]] void fail_to_unpack(int error) {
  throw json::BadInput("cannot be unpacked: " + std::generic_category().message(error),
                       "Unpack it first, or set TMPDIR to a folder with free space");
}

}  // namespace

ScratchFile::ScratchFile(const std::function<void(const std::string&)>& use_name) {
  std::error_code no_folder;
  std::string name = std::filesystem::temp_directory_path(no_folder) / "tracewick-XXXXXX";
  if (no_folder) fail_to_unpack(no_folder.value());
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_to_unpack(errno);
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

void ScratchFile::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_unpack(errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace tracewick::readers
