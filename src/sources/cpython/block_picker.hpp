#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tracewick::cpython {

/// Samples allocations: picks one block per so many bytes, and adapts that interval so that picks
/// come about 2 ms apart. Threads may race on it, which at worst skips a pick.
class BlockPicker {
 public:
  using Clock = std::chrono::steady_clock;

  void start() {
    set(interval_, kFirstInterval);
    set(left_, kFirstInterval);
    set(passed_, kPicksOnCredit * kFirstInterval);
    started_ = Clock::now() - (kPicksOnCredit * kSpacing);
  }

  bool passes_over(std::size_t bytes) {
    set(calls_, get(calls_) + 1);
    if (std::cmp_greater_equal(bytes, get(interval_))) return false;
    set(left_, get(left_) - static_cast<std::int64_t>(bytes));
    return get(left_) > 0;
  }

  /// Call it when `passes_over` was false. Returns the bytes that the block stands for.
  std::int64_t pick(std::size_t size, std::int64_t least_interval) {
    const auto bytes = static_cast<std::int64_t>(size);
    const std::int64_t interval = get(interval_);
    const Clock::time_point now = Clock::now();
    set(passed_, get(passed_) + interval);
    const auto spacings = std::max<std::int64_t>(1, (now - started_.load()) / kSpacing);
    set(interval_, std::max(least_interval, get(passed_) / spacings));
    if (bytes >= interval) return bytes;
    // The next pick is 0.5 to 1.5 intervals away, so that sampling cannot lock on to a loop.
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const auto noise =
        static_cast<std::int64_t>((now.time_since_epoch().count() * kGoldenRatio) >> 16U);
    set(left_, get(left_) + (interval / 2) + (noise % interval));
    return interval;
  }

  /// The number of allocations since the previous call.
  std::uint64_t take_calls() { return calls_.exchange(0, std::memory_order_relaxed); }

 private:
  using Number = std::atomic<std::int64_t>;
  static constexpr std::int64_t kFirstInterval = 4096;
  static constexpr std::int64_t kPicksOnCredit = 16;
  static constexpr std::chrono::milliseconds kSpacing{2};

  static std::int64_t get(const Number& number) { return number.load(std::memory_order_relaxed); }
  static void set(Number& number, std::int64_t to) { number.store(to, std::memory_order_relaxed); }

  Number left_ = 0;
  Number interval_ = kFirstInterval;
  Number calls_ = 0;
  Number passed_ = 0;
  std::atomic<Clock::time_point> started_{};
};

}  // namespace tracewick::cpython
