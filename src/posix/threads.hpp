#pragma once

// Threads and system calls of ours inside someone else's process.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

namespace tracewick::posix {

/// Blocks all signals on the calling thread for the lifetime of this object.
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

/// Gives the calling thread its own empty descriptor table, and returns whether it could (Linux 5.9
/// and later). The thread's files then take no number that the job expects, and the job cannot
/// close or replace them.
inline bool use_own_descriptors() {
#ifdef SYS_close_range
  constexpr unsigned kUnshare = 2;
  return syscall(SYS_close_range, 0U, ~0U, kUnshare) == 0;
#else
  return false;
#endif
}

}  // namespace tracewick::posix
