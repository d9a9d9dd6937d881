#pragma once

#include <span>
#include <vector>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// A collective or message that some ranks are in.
struct Wait {
  struct Waiter {
    const Member* member;
    const trace::Collective* call;
    Nanos from;           ///< When it issued the call, or completed those before it.
    bool is_seen = true;  ///< As in `HostWait`.
  };
  const trace::Group* group = nullptr;
  std::vector<Waiter> waiting;
  std::vector<std::int64_t> missing;  ///< Ranks that have not entered it.
  std::vector<std::int64_t> unseen;   ///< Ranks of which the trace cannot tell.
  /// Ranks that have completed it. If there are any, the waiting ranks are themselves at fault.
  std::vector<std::int64_t> finished;
  /// Those of `missing` whose host waits for a GPU, perhaps because of another rank's.
  std::vector<std::int64_t> blocked;
  std::vector<std::int64_t> stepping;  ///< Those of `missing` that go on making steps.
  /// For Gloo dumps: the waiting ranks have completed later calls, so this is a message posted in
  /// advance or another thread's call, and no hang.
  bool is_passed_over = false;

  /// Whether all missing ranks still make steps, as when an evaluator waits for training ranks.
  [[nodiscard]] bool is_outrun() const { return !missing.empty() && stepping == missing; }
};

/// Includes at most one message for each pair of ranks.
std::vector<Wait> find_waits(std::span<const Member> members);

/// A rank at the root of the waits: others wait for it, and it waits for nobody.
struct SuspectRow {
  std::int64_t rank = 0;
  /// `missing`: it has not entered a call. `not_started`: its device has not started its call.
  /// `unfinished`: it is in a call that others completed. `no_dump`: it left no dump.
  std::string reason;
  Text kernel;  ///< The kernel that holds up its device, if known.
  TRACEWICK_FIELDS(rank, reason, kernel)
};

std::vector<SuspectRow> find_suspects(std::span<const Member> members, std::span<const Wait> waits);

}  // namespace tracewick::analysis::status
