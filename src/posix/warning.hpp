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

/// One line on standard error, if that takes it at once. It raises no signal in the job, and
/// leaves `errno` alone.
inline void warn(std::string_view what, std::string_view cause) noexcept {
  const int saved_errno = errno;
  const auto piece = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array pieces = {piece("tracewick: "), piece(what), piece(": "), piece(cause),
                             piece("\n")};
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  // If it closes on exec, it is a file that got the number after the job closed its standard error.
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
