#pragma once

// What the two fakes of AMD's tracers share.

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "fake.hpp"

namespace fake {

/// A function's number is its position.
inline constexpr auto kHipFunctions = std::to_array<std::string_view>(
    {"hipLaunchKernel", "hipGetDevice", "hipDeviceSynchronize", "hipExtModuleLaunchKernel",
     "hipFree", "hipGraphLaunch", "hipMalloc", "hipMemcpyAsync", "hipMemcpyWithStream",
     "hipMemsetAsync", "hipModuleLaunchKernel", "hipStreamBeginCapture", "hipStreamEndCapture",
     "hipStreamSynchronize", "hipDrvLaunchKernelEx", "hipEventRecord"});

/// The last stands for all that are not listed.
inline std::uint32_t hip_function(std::string_view name) {
  return std::find(kHipFunctions.begin(), kHipFunctions.end() - 1, name) - kHipFunctions.begin();
}

/// Like CLOCK_BOOTTIME on a machine that has been suspended.
inline std::uint64_t amd_clock() { return read_clock(CLOCK_MONOTONIC) + 86'400'000'000'000; }

/// Holds records until their work has ended, and delivers them on a thread of its own.
template <typename Record>
class Pool {
 public:
  using Deliver = std::function<void(std::vector<Record>&)>;

  Pool(std::size_t capacity, Deliver deliver) : capacity_(capacity), deliver_(std::move(deliver)) {
    std::thread([this] { serve(); }).detach();
  }

  /// Work is reported a moment after it ends, and so after a wait for it has returned.
  void add(const Record& record, std::uint64_t end) {
    constexpr std::uint64_t kDelay = 2'000'000;
    std::unique_lock lock(mutex_);
    if (end > now_) now_ = amd_clock();
    if (end > now_) {
      running_.emplace(end + kDelay, record);
      return;
    }
    ready_.push_back(record);
    if (ready_.size() >= capacity_) hand_over(lock);
  }

  void flush() {
    if (getpid() != pid_) hang();
    std::unique_lock lock(mutex_);
    while (!running_.empty() && running_.begin()->first <= amd_clock()) {
      ready_.push_back(running_.extract(running_.begin()).mapped());
    }
    hand_over(lock);
    changed_.wait(lock, [this] { return handed_.empty(); });
  }

 private:
  void hand_over(std::unique_lock<std::mutex>& lock) {
    changed_.wait(lock, [this] { return handed_.empty(); });
    std::swap(handed_, ready_);
    changed_.notify_all();
  }

  void serve() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return !handed_.empty(); });
      lock.unlock();
      deliver_(handed_);
      lock.lock();
      handed_.clear();
      changed_.notify_all();
    }
  }

  const pid_t pid_ = getpid();
  std::size_t capacity_;
  Deliver deliver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t now_ = 0;
  std::multimap<std::uint64_t, Record> running_;
  std::vector<Record> ready_;
  std::vector<Record> handed_;
};

inline void connect(Driver& driver) {
  driver.now = fake_now;
  driver.on_call = [](const char* name) {
    const Call call{name, fake_now(), fake_now(), 999'999, tid()};
    fake_launch(&call, nullptr, 0);
  };
}

}  // namespace fake

/// The job calls ROCTX. `operation` is one of `roctx_api_id_t`.
extern "C" void fake_roctx(std::uint32_t operation, const char* message, std::uint64_t range);
