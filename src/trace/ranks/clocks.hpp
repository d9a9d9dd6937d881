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
  bool is_named = false;  ///< By a boot id. Otherwise it is one rank's, and may equal another.
  /// Empty if no collective ties it to the reference, whose own fit changes nothing.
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
