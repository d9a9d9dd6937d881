#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace tracewick::trace {

/// Spins for a moment, and returns whether `ready` came true. Most waits are shorter than a sleep
/// and a wake-up, after which the scheduler also tends to put both threads on one core.
template <typename Ready>
bool wait_briefly(const Ready& ready) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kLongestSpin{200};
  const Clock::time_point limit = Clock::now() + kLongestSpin;
  while (!ready()) {
    if (Clock::now() > limit) return false;
    std::this_thread::yield();
  }
  return true;
}

/// Lets threads that prepare numbered pieces of work side by side hand them on in order.
class Turns {
 public:
  /// Blocks until all earlier turns have passed. Turns count from 0.
  void wait_for(std::uint64_t turn) {
    const auto has_come = [&] { return passed_ == turn; };
    if (wait_briefly(has_come)) return;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, has_come);
  }

  void pass() {
    const std::scoped_lock lock(mutex_);
    ++passed_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::uint64_t> passed_ = 0;
};

}  // namespace tracewick::trace
