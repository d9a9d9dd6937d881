#include "readers/wick/unpack.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "readers/json/input.hpp"
#include "readers/json/limits.hpp"
#include "trace/error.hpp"

namespace tracewick::readers::wick {

SharedDescriptor unpacked(const std::filesystem::path& file, std::size_t most_bytes) {
  constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
  const auto fail = [&file](int error) {
    throw trace::FileError(file, "cannot be unpacked: " + std::generic_category().message(error),
                           "Unpack it first, or set TMPDIR to a folder with free space");
  };
  std::error_code no_folder;
  std::string name = std::filesystem::temp_directory_path(no_folder) / "tracewick-XXXXXX";
  if (no_folder) fail(no_folder.value());
  const int number = ::mkostemp(name.data(), O_CLOEXEC);
  if (number < 0) fail(errno);
  ::unlink(name.c_str());
  SharedDescriptor copy(new int(number), [](const int* owned) {
    ::close(*owned);
    delete owned;
  });

  try {
    trace::Progress unseen;
    const std::unique_ptr<json::Input> input = json::decoded(json::file_input(file, unseen));
    std::string piece(std::min(most_bytes, kPieceBytes), '\0');
    while (const std::size_t size = input->read(piece.data(), std::min(most_bytes, piece.size()))) {
      most_bytes -= size;
      for (std::size_t done = 0; done < size;) {
        const ssize_t written = ::write(number, &piece[done], size - done);
        if (written < 0 && errno != EINTR) fail(errno);
        if (written > 0) done += written;
      }
    }
  } catch (const json::BadInput& error) {
    throw trace::FileError(file, error.what(), error.fix);
  }
  return copy;
}

}  // namespace tracewick::readers::wick
