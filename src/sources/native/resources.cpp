#include "sources/native/resources.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>

#include "posix/clock.hpp"
#include "posix/threads.hpp"
#include "recorder/api.h"

namespace tracewick::native {
namespace {

using namespace std::chrono_literals;
using posix::read_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kInterval = 50ms;
/// Over a shorter time, the kernel's count for the other threads is too coarse.
constexpr std::chrono::milliseconds kShortestInterval = 20ms;

tw_name* counter_named(std::string_view text) {
  return tw_intern(TW_COUNTER, as_text(text), {}, 0);
}

/// 0 if unknown.
long resident_bytes() {
  std::array<char, 128> text{};
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const ssize_t size = read(file, text.data(), text.size());
  close(file);
  if (size <= 0) return 0;
  const std::size_t second = std::string_view(text.data(), size).find(' ') + 1;
  long pages = 0;
  std::from_chars(text.data() + second, text.data() + size, pages);
  return pages * sysconf(_SC_PAGESIZE);
}

class Sampler {
 public:
  Sampler() {
    try {
      thread_ = posix::start_thread("resources", [this] { run(); });
    } catch (const std::system_error& error) {
      tw_source_failed("CPU use and resident memory are not recorded", error.what());
    }
  }
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    if (thread_.joinable()) thread_.join();
  }

  [[nodiscard]] bool was_inherited() const { return pid_ != getpid(); }

 private:
  void run() {
    posix::use_own_descriptors();
    std::unique_lock lock(mutex_);
    sample();
    while (!stopping_) {
      wake_.wait_for(lock, kInterval, [this] { return stopping_; });
      sample();
    }
  }

  void sample() {
    if (const long bytes = resident_bytes()) tw_counter(resident_, static_cast<double>(bytes));
    const Seconds wall = read_clock(CLOCK_MONOTONIC);
    const Seconds cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    if (wall - wall_ < kShortestInterval) return;
    tw_counter(cpu_use_, 100 * (cpu - cpu_) / (wall - wall_));
    wall_ = wall;
    cpu_ = cpu;
  }

  tw_name* resident_ = counter_named("resident memory (bytes)");
  tw_name* cpu_use_ = counter_named("CPU use (%)");
  Seconds wall_ = read_clock(CLOCK_MONOTONIC);
  Seconds cpu_ = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  pid_t pid_ = getpid();
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

std::atomic<Sampler*> running = nullptr;

}  // namespace

void sample_resources(bool wanted) {
  Sampler* const last = running.exchange(wanted ? new Sampler : nullptr);
  // A forked child leaks its parent's sampler, whose thread it cannot join.
  if (last != nullptr && !last->was_inherited()) delete last;
}

}  // namespace tracewick::native
