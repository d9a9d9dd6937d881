#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

namespace tracewick::gpu {

/// The CPU's own counter, or 0 if there is none. torch.profiler makes it CUPTI's clock for good.
std::uint64_t read_cpu_counter();

/// Maps a vendor's times to `CLOCK_MONOTONIC` along straight lines between samples.
///
/// Most vendor clocks are the monotonic one plus a constant. A sample that agrees with the last
/// offset therefore keeps it, and durations, gaps and ties stay exactly as reported.
class VendorClock {
 public:
  using Nanos = std::chrono::nanoseconds;
  enum class Unit : std::uint8_t { kNanoseconds, kTicks };

  struct Sample {
    std::int64_t vendor = 0;
    Nanos ours{0};
    Nanos error{0};
  };

  explicit VendorClock(Unit unit) : unit_(unit) {}

  /// `read` gives 0 if it cannot tell the time.
  static Sample sample(const std::function<std::uint64_t()>& read);
  /// False if the vendor's clock was stepped since the last sample.
  bool add(Sample sample);
  /// Nothing for a time far outside the samples. A time before the latest sample keeps its mapping.
  [[nodiscard]] std::optional<Nanos> operator()(std::uint64_t time) const;

 private:
  struct Knot {
    std::int64_t vendor;
    Nanos ours;
    /// This knot's offset holds all the way back to the previous knot.
    bool steady = false;
    /// The clock was stepped since the knot before.
    bool stepped = false;

    [[nodiscard]] Nanos at(std::int64_t time) const { return ours + Nanos(time - vendor); }
  };

  Unit unit_;
  std::deque<Knot> knots_;
};

}  // namespace tracewick::gpu
