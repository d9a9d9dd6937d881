#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trace/ranks/clock_fit.hpp"
#include "trace/ranks/matching.hpp"

namespace tracewick::trace::ranks {

struct Clock {
  std::vector<std::uint32_t> participants;
  /// Whether a boot id identifies the clock. If not, it is one rank's clock, and may be the same as
  /// another rank's.
  bool is_named = false;
  /// Empty if no collective ties the clock to the reference. The reference's fit is the identity.
  std::optional<ClockFit> fit;
};

struct Clocks {
  std::vector<Clock> all;  ///< The first is the reference: that of the lowest rank.
  std::vector<std::uint32_t> of_participant;

  [[nodiscard]] Correction correction_for(std::size_t participant) const {
    const std::optional<ClockFit>& fit = all[of_participant[participant]].fit;
    return fit ? fit->correction : Correction{};
  }
};

Clocks align_clocks(std::span<const Participant> participants, const Matching& matching);

}  // namespace tracewick::trace::ranks
