#pragma once

#include <vector>

#include "trace/part.hpp"

namespace tracewick::trace {

/// The stretches of a track that were not overwritten, in order.
std::vector<Interval> kept_stretches(const Process& process, const Track& track);

/// The times for which a trace holds every event of a track: nothing was overwritten, the recording
/// was not paused, and operators were recorded.
class HeldTime {
 public:
  HeldTime() = default;
  HeldTime(const Process& process, const Track& track);

  [[nodiscard]] bool covers(Interval time) const { return within(time) == time.length(); }
  /// How much of `time` it covers.
  [[nodiscard]] Nanos within(Interval time) const {
    return stretches_.size() == 1 ? stretches_.front().shared_with(time) : search(time);
  }

 private:
  [[nodiscard]] Nanos search(Interval time) const;

  std::vector<Interval> stretches_;  ///< Sorted and disjoint.
};

}  // namespace tracewick::trace
