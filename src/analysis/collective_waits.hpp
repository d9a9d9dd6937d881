#pragma once

#include <cstdint>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis {

/// Tells when a thread is blocked on a collective that runs on the host. Most of torch's waits are
/// in C++ and leave no event, so they are inferred from the code that the thread was in and from
/// when it moved on.
class CollectiveWaits {
 public:
  enum class Place : std::uint8_t {
    kWorking,  ///< In code that cannot be waiting for a collective.
    kPython,   ///< In a function that may call one of those waits.
    kUnknown,  ///< Outside all calls, as where a trace has no Python.
    kWaiting,  ///< In torch's code that waits for collectives.
  };

  CollectiveWaits(const trace::Names& names, const trace::Process& process);

  [[nodiscard]] Place place_of(trace::NameId name) const;
  /// When the collectives that run at `time` began, or else when the next one does.
  [[nodiscard]] trace::Nanos next_start(trace::Nanos time) const;
  /// The blocked part of a stretch in which the thread had no event. It may be empty.
  [[nodiscard]] trace::Interval within(trace::Interval stretch, Place place) const;
  [[nodiscard]] bool any_issued(trace::Interval time) const;

 private:
  /// The first of `running_` that ends after `time`, or else an empty one at the end of time.
  [[nodiscard]] trace::Interval running_after(trace::Nanos time) const;

  const trace::Names& names_;
  bool sees_wait_calls_ = false;      // The trace has every call of `Work.wait`.
  std::vector<trace::Nanos> issues_;  // This and `ends_` are sorted.
  std::vector<trace::Nanos> ends_;
  std::vector<trace::Interval> running_;  // In order. No two touch.
};

}  // namespace tracewick::analysis
