#pragma once

// Who came late to each collective, and whose fault that was.

#include <vector>

#include "trace/ranks/job.hpp"

namespace tracewick::analysis::ranks {

using trace::Interval;
using trace::Nanos;
using trace::ranks::Call;
using trace::ranks::Job;
using trace::ranks::kNone;
using trace::ranks::kUnknown;
using trace::ranks::Match;
using trace::ranks::Participant;
using trace::ranks::Ref;

/// The median rank to arrive, which lateness is measured from.
inline Ref typical_of(std::span<const Ref> arrivals) { return arrivals[(arrivals.size() - 1) / 2]; }

/// Counts each moment once, given intervals that come roughly in order.
class Uncounted {
 public:
  Nanos part_of(Interval time) {
    const Nanos from = std::max(time.start, counted_until_);
    if (time.end <= from) return 0;
    counted_until_ = time.end;
    return time.end - from;
  }

 private:
  Nanos counted_until_ = trace::kAllTime.start;
};

/// The part of a call up to `until` in which its rank stood still.
inline Interval stood_still(const Call& call, Nanos until) {
  return {call.start + call.worked, until};
}

class Lateness {
 public:
  explicit Lateness(const Job& job);

  struct Figures {
    Nanos wait = 0;
    /// How long after the median rank it arrived, less what its waits and its lateness in other
    /// collectives explain.
    Nanos late = 0;
    std::uint32_t awaited = kNone;  ///< The participant that it waited for,
    std::uint32_t origin = kNone;   ///< and the one at the start of that chain of waiting.
  };
  const Figures& operator[](Ref ref) const { return figures_[ref.participant][ref.call]; }

  /// A rank's waits and lateness since the last call that synchronised it with another rank.
  struct SinceMeeting {
    Nanos start = kUnknown;  ///< Unknown if the trace has no such meeting.
    Nanos waited = 0;
    Nanos late = 0;
    std::uint32_t origin = kNone;  ///< The origin of the longest wait.
  };
  [[nodiscard]] SinceMeeting before(Ref ref, std::uint32_t other) const;

 private:
  /// How late a rank has been for a run of calls that its peer issued without waiting in between.
  struct Burst {
    std::uint32_t step = kNone;
    Uncounted stalls;
    Nanos stalled = 0;  ///< For how long the peer has stood still.
    Nanos counted = 0;
  };

  void add(std::span<const Ref> arrivals);
  Nanos added_delay(Ref late, const Call& usual);
  [[nodiscard]] bool brings_together(Ref ref, std::uint32_t other) const;

  const Job& job_;
  std::vector<std::vector<Figures>> figures_;
  std::vector<Burst> bursts_;  // By participant.
  std::vector<bool> all_met_;  // By match: no rank left before the last one came.
};

}  // namespace tracewick::analysis::ranks
