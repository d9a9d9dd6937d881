#pragma once

#include <optional>
#include <span>
#include <vector>

#include "trace/ranks/clocks.hpp"
#include "trace/ranks/matching.hpp"
#include "trace/ranks/participant.hpp"

namespace tracewick::trace::ranks {

/// The processes of a trace together: their calls matched, and on one clock.
class Job {
 public:
  Job() = default;
  /// Takes `participants_of` each part, in the trace's order.
  explicit Job(std::vector<std::vector<Participant>> parts);

  [[nodiscard]] const Call& call(Ref ref) const {
    return participants[ref.participant].calls[ref.call];
  }
  [[nodiscard]] const Match& match_of(Ref ref) const {
    return matching.matches[matching.match_of[ref.participant][ref.call]];
  }
  /// The match's calls in the order in which they began. Empty unless the match `is_whole`, and all
  /// its calls have times and succeeded.
  [[nodiscard]] std::span<const Ref> arrivals(const Match& match) const;
  /// The position in `arrivals` of the last call that `waiter` had to wait for, which may be
  /// itself.
  [[nodiscard]] std::size_t awaited(std::span<const Ref> arrivals, Ref waiter) const;
  /// How long the call waited for its peers, if that can be measured. The rest of it is transfer.
  [[nodiscard]] std::optional<Nanos> wait(Ref ref) const;

  /// One for each of the part's processes.
  [[nodiscard]] std::vector<Correction> corrections(std::size_t part) const;

  /// In the order of parts and their processes. Only the calls' times are corrected.
  std::vector<Participant> participants;
  Matching matching;
  Clocks clocks;

 private:
  std::vector<bool> is_timed_;
};

}  // namespace tracewick::trace::ranks
