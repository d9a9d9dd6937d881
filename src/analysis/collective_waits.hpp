#pragma once

#include <cstdint>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis {

/// Tells when a thread is blocked on a collective that runs on the host. Nothing records that, so
/// it is inferred from where the thread stood and when it moved on.
class CollectiveWaits {
 public:
  enum class Place : std::uint8_t {
    kWorking,  ///< In an operator that computes.
    kPython,   ///< It may be in `work.wait()`, which leaves no event.
    kUnknown,  ///< Outside all calls, as where a trace has no Python.
    kWaiting,  ///< In torch's code that waits for collectives.
  };
  static Place place_of(trace::Category category, trace::Role role);

  explicit CollectiveWaits(const trace::Process& process);

  /// When the collectives that run at `time` began, or else when the next one does.
  [[nodiscard]] trace::Nanos next_start(trace::Nanos time) const;
  /// The blocked part of a stretch in which the thread had no event. It may be empty.
  [[nodiscard]] trace::Interval within(trace::Interval stretch, Place place) const;
  [[nodiscard]] bool any_issued(trace::Interval time) const;

 private:
  std::vector<trace::Nanos> issues_;  // Both in order.
  std::vector<trace::Nanos> ends_;
  std::vector<trace::Interval> running_;  // In order. No two touch.
};

}  // namespace tracewick::analysis
