#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "analysis/input.hpp"
#include "trace/allocation_site.hpp"

namespace tracewick::analysis::model {

using trace::Phase;
inline constexpr std::size_t kPhases = static_cast<std::size_t>(Phase::kCheckpoint) + 1;
using PhaseTimes = std::array<Nanos, kPhases>;

constexpr std::size_t index_of(Phase phase) { return static_cast<std::size_t>(phase); }

/// The phase that the loop's thread is in at each moment. It is empty without steps.
class PhaseTimeline {
 public:
  struct Turn {
    Nanos start = 0;  ///< It lasts until the next.
    Phase phase = Phase::kOther;
  };

  explicit PhaseTimeline(const Input& input);

  [[nodiscard]] Phase at(Nanos time) const;
  void add_up(Interval time, PhaseTimes& sums) const;
  /// The starts of the calls that run a backward pass.
  [[nodiscard]] const std::vector<Nanos>& backward_passes() const { return backward_passes_; }
  /// From the sampler, if too few steps have their events; else zeros.
  [[nodiscard]] const PhaseTimes& sampled() const { return sampled_; }

 private:
  [[nodiscard]] PhaseTimes times_in(Interval time) const;
  /// Merges the candidate `calls` that evaluate with the known `passes`, sorted and disjoint.
  [[nodiscard]] std::vector<Interval> evaluations_among(std::vector<Interval> calls,
                                                        const std::vector<Interval>& passes) const;

  std::vector<Turn> turns_;
  std::vector<Nanos> backward_passes_;
  PhaseTimes sampled_{};
};

}  // namespace tracewick::analysis::model
