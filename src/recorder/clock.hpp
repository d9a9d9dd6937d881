#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

#include "format/file.hpp"
#include "posix/clock.hpp"

namespace tracewick::recorder {

using format::Ticks;
using posix::read_clock;

/// Whether the CPU's counter runs at one rate and agrees between cores. Set when we are loaded.
extern const bool kCounterIsUsable;

inline Ticks read_ticks() {
#ifdef __x86_64__
  if (kCounterIsUsable) [[likely]] {
    return __builtin_ia32_rdtsc();
  }
#elif defined(__aarch64__)
  if (kCounterIsUsable) [[likely]] {
    Ticks ticks = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
  }
#endif
  return read_clock(CLOCK_MONOTONIC).count();
}

/// Like `read_ticks`, but fenced, so that the CPU moves no instruction across the read.
inline Ticks read_ticks_in_order() {
  const auto fence = [] {
#ifdef __x86_64__
    __builtin_ia32_lfence();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  };
  fence();
  const Ticks ticks = read_ticks();
  fence();
  return ticks;
}

format::ClockSample sample_clocks();

/// Converts `duration` at the tick rate between two samples.
Ticks to_ticks(std::chrono::nanoseconds duration, const format::ClockSample& earlier,
               const format::ClockSample& later);

}  // namespace tracewick::recorder
