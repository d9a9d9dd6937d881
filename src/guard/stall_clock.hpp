#pragma once

#include <algorithm>

#include "guard/limits.hpp"

namespace tracewick::guard {

/// Decides when a collective that makes no progress has timed out. It reads no clock of its own.
class StallClock {
 public:
  StallClock(Time now, Nanos timeout, Nanos extension, Nanos cap)
      : timeout_(timeout),
        extension_(std::clamp(extension, Nanos::zero(), cap)),
        cap_(cap),
        interval_(store_interval(timeout)),
        start_(now),
        covered_(now),
        last_reading_(now) {}

  /// Gloo times each wait within a collective, so any progress earns a whole new time-out.
  void restart(Time now) {
    start_ = covered_ = now;
    paused_ = {};
  }

  /// Pauses the clock for `compiled`, the compile time that members have published since the last
  /// reading. That is a sum over ranks and arrives late, so it counts only against recent time that
  /// is not yet paused: three ranks that compile during the same 2 s publish 6 s, but pause no more
  /// time than has passed. Returns the part that counted.
  Nanos pause(Time now, Nanos compiled) {
    constexpr int kIntervalsOfLateness = 4;  // How long ago the published time may have been spent.
    // The next news is one write and one read away, with an interval to spare.
    constexpr int kIntervalsToNextNews = 3;
    const Nanos lateness =
        std::max<Nanos>(kIntervalsOfLateness * interval_, std::chrono::seconds(1));
    const Time from = std::max(covered_, last_reading_ - lateness);
    last_reading_ = now;
    if (compiled <= Nanos::zero()) return {};
    const Nanos counted = std::clamp(now - from, Nanos::zero(), compiled);
    covered_ = from + counted;
    paused_ += counted;
    compiling_until_ = now + kIntervalsToNextNews * interval_;
    return counted;
  }

  [[nodiscard]] bool is_overdue(Time now) const {
    if (is_at_cap(now)) return true;
    // The extension and the pause stand for the same compilation, so they do not add up.
    return waited(now) >= timeout_ + std::max(extension_, paused_) && !hears_compiling(now);
  }

  [[nodiscard]] bool is_at_cap(Time now) const { return waited(now) >= timeout_ + cap_; }
  [[nodiscard]] bool hears_compiling(Time now) const { return now < compiling_until_; }
  [[nodiscard]] Nanos waited(Time now) const { return now - start_; }
  [[nodiscard]] Nanos timeout() const { return timeout_; }
  [[nodiscard]] Nanos extension() const { return extension_; }
  [[nodiscard]] Nanos cap() const { return cap_; }
  [[nodiscard]] Nanos paused() const { return std::min(paused_, cap_); }

 private:
  Nanos timeout_;
  Nanos extension_;
  Nanos cap_;
  Nanos interval_;
  Nanos paused_{};
  Time start_;
  Time covered_;  ///< No moment before this can be paused again.
  Time last_reading_;
  Time compiling_until_ = Time::min();
};

}  // namespace tracewick::guard
