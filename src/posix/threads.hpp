#pragma once

// Threads and system calls of ours inside someone else's process.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

namespace tracewick::posix {

/// Holds the calling thread's signals back while it lives.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// The thread takes none of the job's signals. `name` must outlive it.
template <typename Thread = std::thread, typename Body>
Thread start_thread(const char* name, Body body) {
  const SignalsBlocked blocked;  // A thread inherits its creator's mask.
  return Thread([name, body = std::move(body)](const auto&... stop_token) {
    pthread_setname_np(pthread_self(), name);
    body(stop_token...);
  });
}

/// Gives the calling thread an empty table of descriptors, from Linux 5.9. What it opens then takes
/// no number that the job expects, and cannot be closed and replaced by the job.
/// Returns whether it could.
inline bool use_own_descriptors() {
#ifdef SYS_close_range
  constexpr unsigned kUnshare = 2;
  return syscall(SYS_close_range, 0U, ~0U, kUnshare) == 0;
#else
  return false;
#endif
}

}  // namespace tracewick::posix
