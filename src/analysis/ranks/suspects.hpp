#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/ranks/lateness.hpp"

namespace tracewick::analysis::ranks {

/// A busy scheduler can keep favouring one process by this much. A device's times are finer.
inline constexpr Nanos kHostNoise = 2'000'000;
inline constexpr Nanos kDeviceNoise = 100'000;
/// A delay matters from 1/20 (5%) of the rank's time.
inline constexpr Nanos kLeastDelayOneIn = 20;
/// A call is late if it adds more than 1/16 of the suspect's mean delay.
inline constexpr Nanos kLateCallOneIn = 16;
/// The sign tests raise a false alarm in at most 1 job in 50, by Hoeffding's bound.
inline constexpr double kFalseAlarmOneIn = 50;

/// A process that was later than chance explains. src/analysis/ranks/README.md gives the rules.
struct Suspect {
  std::uint32_t participant = 0;
  /// If false, it is a straggler only if it ran code that its peer did not.
  bool is_certain = false;
  bool by_step = true;  ///< Without steps, each collective is a round.
  std::int64_t rounds = 0;
  std::int64_t late_rounds = 0;
  Nanos total = 0;                        ///< Its lateness less its earliness, over all rounds.
  std::vector<std::uint32_t> late_calls;  ///< The calls for which it was notably late, in order.
  std::vector<std::int64_t> waiting;      ///< The ranks that waited for it, directly or not,
  std::vector<std::int64_t> through;      ///< and those among them that passed the delay on.
  /// Set if it was late in only this part of the run. The figures then cover that part.
  std::optional<std::int64_t> first_step, last_step;
  bool is_from_history = false;  ///< If false, the figures come from the held calls.
  std::uint32_t peer = kNone;    ///< The rank to compare with if the late calls are gone.

  [[nodiscard]] Nanos delay() const { return total / rounds; }
  [[nodiscard]] bool includes(std::int64_t step) const {
    return step >= first_step.value_or(step) && step <= last_step.value_or(step);
  }
};

/// The suspect with the greatest total delay comes first.
std::vector<Suspect> find_suspects(const Job& job, const Lateness& lateness);

}  // namespace tracewick::analysis::ranks
