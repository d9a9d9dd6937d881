#pragma once

#include <chrono>
#include <ctime>

namespace tracewick::posix {

/// Out of line, to keep its stack frame out of the fast path.
[[gnu::noinline]] inline std::chrono::nanoseconds read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace tracewick::posix
