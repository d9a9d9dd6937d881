#include "recorder/clock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tracewick::recorder {
namespace {

/// The kernel withdraws a counter from this list when it sees it drift or disagree between cores.
[[maybe_unused]] bool kernel_offers(std::string_view source) noexcept {
  std::array<char, 256> list{};
  const int file = open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                        O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const ssize_t length = read(file, list.data(), list.size());
  close(file);
  return length > 0 && std::string_view(list.data(), length).find(source) != std::string_view::npos;
}

bool counter_is_usable() noexcept {
  const char* const choice = std::getenv("TRACEWICK_CLOCK");
  if (choice != nullptr && std::string_view(choice) == "monotonic") return false;
#ifdef __x86_64__
  constexpr unsigned kPowerLeaf = 0x80000007;
  constexpr unsigned kInvariantBit = 1U << 8U;
  unsigned unused = 0;
  unsigned flags = 0;
  const bool known = __get_cpuid(kPowerLeaf, &unused, &unused, &unused, &flags) != 0;
  return known && (flags & kInvariantBit) != 0 && kernel_offers("tsc ");
#elif defined(__aarch64__)
  return kernel_offers("arch_sys_counter");
#else
  return false;
#endif
}

}  // namespace

const bool kCounterIsUsable = counter_is_usable();

format::ClockSample sample_clocks() {
  // The thread may be preempted between the reads, so keep the tightest of a few tries.
  constexpr int kAttempts = 3;
  format::ClockSample best{};
  Ticks tightest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Ticks before = read_ticks();
    const std::chrono::nanoseconds early = read_clock(CLOCK_MONOTONIC);
    const std::chrono::nanoseconds real = read_clock(CLOCK_REALTIME);
    const std::chrono::nanoseconds late = read_clock(CLOCK_MONOTONIC);
    const Ticks width = read_ticks() - before;
    if (width > tightest) continue;
    tightest = width;
    best = {before + (width / 2), (early + ((late - early) / 2)).count(), real.count()};
  }
  return best;
}

Ticks to_ticks(std::chrono::nanoseconds duration, const format::ClockSample& earlier,
               const format::ClockSample& later) {
  const auto elapsed = std::max<std::int64_t>(1, later.monotonic_ns - earlier.monotonic_ns);
  const double rate =
      static_cast<double>(later.ticks - earlier.ticks) / static_cast<double>(elapsed);
  constexpr double kMostTicks = 0x1p62;  // The conversion must not overflow.
  return static_cast<Ticks>(std::min(rate * static_cast<double>(duration.count()), kMostTicks));
}

}  // namespace tracewick::recorder
