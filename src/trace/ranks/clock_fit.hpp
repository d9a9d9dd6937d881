#pragma once

// Fits one clock to another, from collectives that no rank can finish before all have begun.

#include <cmath>
#include <cstdint>
#include <vector>

#include "trace/time.hpp"

namespace tracewick::trace::ranks {

/// Takes one clock's times to the reference clock.
struct Correction {
  Nanos origin = 0;
  Nanos offset = 0;  ///< To be added at `origin`.
  double drift = 0;  ///< What the offset gains in a nanosecond.

  Nanos operator()(Nanos time) const {
    return time + offset + std::llround(drift * (static_cast<double>(time - origin)));
  }
  /// The inverse, to a nanosecond or two.
  [[nodiscard]] Nanos undone(Nanos time) const {
    const auto since = static_cast<double>(time - offset - origin);
    return time - offset - std::llround(since * drift / (1 + drift));
  }
  [[nodiscard]] bool changes_nothing() const { return offset == 0 && drift == 0; }
};

/// One such collective, seen on both clocks. Each interval runs from the last start to the first
/// end among the ranks on its clock. Both contain the moment at which the last rank of all began.
struct Meeting {
  Interval own;
  Interval reference;
  Nanos reference_error = 0;  ///< Not 0 if `reference` is itself an estimate.
  bool on_device = false;
};

struct ClockFit {
  Correction correction;
  Interval span;           ///< The time that the meetings cover, on the fitted clock.
  Nanos error = 0;         ///< Within `span`, the true offset is no further than this from ours.
  double drift_error = 0;  ///< Likewise for the drift.
  std::uint64_t meetings = 0;

  [[nodiscard]] Nanos error_at(Nanos time) const;
};

/// When to leave times as they are. Even then the error is stated.
enum class Trust : std::uint8_t {
  kNever,
  kUnlessEndsDiffer,    ///< The two clocks may be the same.
  kUnlessContradicted,  ///< The two clocks should be the same.
};

/// `meetings` is not empty.
ClockFit fit_clock(std::vector<Meeting> meetings, Trust trust);

}  // namespace tracewick::trace::ranks
