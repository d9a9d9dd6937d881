#include "recorder/flusher.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <utility>

#include "recorder/warning.hpp"

namespace tracewick::recorder {
namespace {

constexpr std::chrono::milliseconds kInterval{200};

/// A thread inherits its creator's mask, and ours must never take one of the job's signals.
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

}  // namespace

Flusher::Flusher(TraceFile& file, std::function<void()> chore) : file_(file) {
  const SignalsBlocked blocked;
  thread_ = std::jthread([this, chore = std::move(chore)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "tracewick");
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
      flush();
      chore();
    }
  });
}

void Flusher::flush() noexcept {
  try {
    file_.write_out();
  } catch (const std::exception& error) {
    if (!warned_.test_and_set())
      warn("the trace cannot be written, and falls behind", error.what());
  }
}

}  // namespace tracewick::recorder
