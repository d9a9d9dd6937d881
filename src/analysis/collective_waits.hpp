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
    kWaiting,  ///< In torch's code that waits for collectives.
  };
  static Place place_of(const trace::Name& name);

  explicit CollectiveWaits(const trace::Process& process);

  [[nodiscard]] bool empty() const { return running_.empty(); }
  /// The blocked part of a stretch in which the thread had no event. It may be empty.
  [[nodiscard]] trace::Interval within(trace::Interval stretch, Place place) const;

 private:
  std::vector<trace::Interval> running_;  // In order. No two touch.
};

}  // namespace tracewick::analysis
