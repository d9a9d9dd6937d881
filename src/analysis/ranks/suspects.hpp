#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/ranks/lateness.hpp"

namespace tracewick::analysis::ranks {

/// A busy scheduler can keep favouring one process by this much. A device's times are finer.
inline constexpr Nanos kHostNoise = 2'000'000;
inline constexpr Nanos kDeviceNoise = 100'000;

/// A process that was later than chance explains. docs/ranks.md gives the rules.
struct Suspect {
  std::uint32_t participant = 0;
  /// If not, it is a straggler only if it turns out to have done something that its peer did not.
  bool is_certain = false;
  bool by_step = true;  ///< Without steps, each collective is a round.
  std::int64_t rounds = 0;
  std::int64_t late_rounds = 0;
  Nanos total = 0;                        ///< Its lateness less its earliness, over all rounds.
  std::vector<std::uint32_t> late_calls;  ///< Those that matter, in order.
  std::vector<std::int64_t> waiting;      ///< The ranks that waited for it, directly or not,
  std::vector<std::int64_t> through;      ///< and those among them that passed the delay on.
  /// Null unless it was late for only this part of the run, which the figures are then about.
  std::optional<std::int64_t> first_step, last_step;
  bool is_from_history = false;  ///< If not, its figures are of the calls that are held.
  std::uint32_t peer = kNone;    ///< To compare it with, if the late calls themselves are gone.

  [[nodiscard]] Nanos delay() const { return total / rounds; }
  [[nodiscard]] bool includes(std::int64_t step) const {
    return step >= first_step.value_or(step) && step <= last_step.value_or(step);
  }
};

/// The greatest delay in all first.
std::vector<Suspect> find_suspects(const Job& job, const Lateness& lateness);

}  // namespace tracewick::analysis::ranks
