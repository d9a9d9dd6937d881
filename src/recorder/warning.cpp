#include "recorder/warning.hpp"

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace tracewick::recorder {

void warn(std::string_view what, std::string_view cause) noexcept {
  const int saved_errno = errno;
  const auto piece = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array pieces = {piece("tracewick: "), piece(what), piece(": "), piece(cause),
                             piece("\n")};
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  if (poll(&output, 1, 0) == 1 && output.revents == POLLOUT) {
    [[maybe_unused]] const ssize_t written = writev(STDERR_FILENO, pieces.data(), pieces.size());
  }
  errno = saved_errno;
}

}  // namespace tracewick::recorder
