// The guard with its real threads and clock. guard_test.cpp has its decisions.

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "guard/api.h"
#include "posix/clock.hpp"

#ifdef __SANITIZE_THREAD__
/// `std::timed_mutex` calls this, and GCC 12's sanitizer does not know it.
extern "C" int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                       const timespec* deadline) noexcept {
  using tracewick::posix::read_clock;
  timespec wall = *deadline;
  wall.tv_sec +=
      std::chrono::ceil<std::chrono::seconds>(read_clock(CLOCK_REALTIME) - read_clock(clock))
          .count();
  return pthread_mutex_timedlock(mutex, &wall);
}
#endif

namespace tracewick::guard {
namespace {

/// The store of a job whose other rank never writes.
tw_guard_store silent_store() {
  return {
      .add =
          [](void*, const char*, std::int64_t amount, std::int64_t* sum) {
            *sum = amount;
            return true;
          },
      .set = [](void*, const char*, const char*, bool) { return true; },
      .has_all =
          [](void*, const char* const*, std::size_t, bool* found) {
            *found = false;
            return true;
          },
      .get =
          [](void*, const char* const*, std::size_t count,
             void (*take)(void*, const char*, std::size_t), void* values) {
            while (count-- > 0) take(values, "0", 1);
            return true;
          },
      .release = [](void*) {},
  };
}

TEST(GuardThreads, OnlyTheHungGroupExpiresWhileOthersComeAndGo) {
  tw_guard_connect(silent_store(), 0,
                   {[](const char*) { return std::uint32_t{0}; }, [](std::uint32_t) {}});
  const auto join = [](const char* key, std::atomic<bool>& expired) {
    static constexpr std::array kRanks = {0, 1};
    const tw_guard_membership membership{
        .key = key,
        .label = key,
        .ranks = kRanks.data(),
        .size = kRanks.size(),
        .cap_ns = 1'000'000'000,
        .context = &expired,
        .timeout_ms = [](void*) { return std::int64_t{200}; },
        .expire = [](void* flag, const char*) { *static_cast<std::atomic<bool>*>(flag) = true; }};
    return tw_guard_join(&membership);
  };
  std::atomic<bool> hung_expired = false;
  std::atomic<bool> busy_expired = false;
  tw_guard_group* const hung = join("hung", hung_expired);
  ASSERT_NE(hung, nullptr);
  tw_guard_issued(hung, "barrier", false, 200);

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const auto work = [&](const char* key) {
    while (!hung_expired && std::chrono::steady_clock::now() < deadline) {
      tw_guard_group* const group = join(key, busy_expired);
      const std::uint64_t number = tw_guard_issued(group, "all_reduce", false, 600'000);
      tw_guard_compiling("model");
      tw_guard_compiling("");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      tw_guard_finished(group, number, false);
      tw_guard_leave(group);
    }
  };
  {
    const std::jthread other(work, "second");
    work("first");
  }
  EXPECT_TRUE(hung_expired);
  EXPECT_FALSE(busy_expired);
  tw_guard_leave(hung);
  tw_guard_disconnect();
}

}  // namespace
}  // namespace tracewick::guard
