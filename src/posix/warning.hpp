#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

#include "posix/threads.hpp"

namespace tracewick::posix {

/// Writes one line to standard error, unless that would block. It raises no signal in the job, and
/// preserves `errno`.
inline void warn(std::string_view what, std::string_view cause) noexcept {
  const int saved_errno = errno;
  const auto piece = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array pieces = {piece("tracewick: "), piece(what), piece(": "), piece(cause),
                             piece("\n")};
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  // Close-on-exec means that the job closed its standard error, and another file got descriptor 2.
  if (fcntl(STDERR_FILENO, F_GETFD) == 0 && poll(&output, 1, 0) == 1 && output.revents == POLLOUT) {
    const SignalsBlocked blocked;
    if (writev(STDERR_FILENO, pieces.data(), pieces.size()) < 0 &&
        (errno == EPIPE || errno == EFBIG)) {
      sigset_t raised;
      sigemptyset(&raised);
      sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
      const timespec at_once{};
      sigtimedwait(&raised, nullptr, &at_once);
    }
  }
  errno = saved_errno;
}

}  // namespace tracewick::posix
