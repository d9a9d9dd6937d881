#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/ranks/participant.hpp"

namespace tracewick::trace::ranks {

/// One call of one participant.
struct Ref {
  std::uint32_t participant = 0;
  std::uint32_t call = 0;
};

enum class MatchedBy : std::uint8_t { kNothing, kOrder, kSequence, kTime };

constexpr std::string_view label_of(MatchedBy method) {
  constexpr auto kLabels =
      std::to_array<std::string_view>({"nothing", "order", "sequence", "time"});
  return kLabels[static_cast<std::size_t>(method)];
}

/// The processes that used one group together.
struct Team {
  GroupKey group;
  std::uint32_t attempt = 0;           ///< Counts up when ranks come back in new processes.
  std::vector<std::uint32_t> members;  ///< Participants, in rising order.
  MatchedBy matched_by = MatchedBy::kNothing;
};

/// One collective, or one send with its receive, as the calls of the ranks that made it.
struct Match {
  std::uint32_t team = 0;
  std::uint32_t count = 0;
  std::size_t first = 0;    ///< A position in `Matching::refs`.
  std::int64_t number = 0;  ///< The sequence number, or else the place in the order.
  bool agrees = true;       ///< In type, size and root.
  /// All expected processes have a call in the match, there are at least two, and the calls agree.
  bool is_whole = false;
};

struct Matching {
  std::vector<Team> teams;
  std::vector<Match> matches;  ///< By team; its collectives in order, then its sends.
  std::vector<Ref> refs;
  /// For each participant and each of its calls, a position in `matches`. Every call has one.
  std::vector<std::vector<std::uint32_t>> match_of;

  [[nodiscard]] std::span<const Ref> calls_of(const Match& match) const {
    return {refs.data() + match.first, match.count};
  }
};

Matching match_calls(std::span<const Participant> participants);

enum class Difference : std::uint8_t { kNothing, kType, kSize, kRoot };
/// How two calls that should be the same collective differ.
Difference difference(const Call& left, const Call& right);

/// Whether the call is synchronising: no rank can finish it before every rank has begun it.
bool holds_everyone(const Call& call);

}  // namespace tracewick::trace::ranks
