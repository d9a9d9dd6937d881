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
  /// Ranks that have completed it. The others then wait for nobody, and are themselves at fault.
  std::vector<std::int64_t> finished;
  /// Those of `missing` whose host waits for a GPU, perhaps because of another rank's.
  std::vector<std::int64_t> blocked;
  std::vector<std::int64_t> stepping;  ///< Those of `missing` that go on making steps.
  /// In dumps of Gloo: its ranks have completed later calls, and it is a message that may have been
  /// posted ahead, or another thread's call.
  bool is_passed_over = false;

  /// As an evaluator waits for the ranks that train.
  [[nodiscard]] bool is_outrun() const { return !missing.empty() && stepping == missing; }
};

/// At most one message of each pair of ranks.
std::vector<Wait> find_waits(std::span<const Member> members);

/// A rank at the root of the waits: others wait for it, and it waits for nobody.
struct SuspectRow {
  std::int64_t rank = 0;
  /// `missing` from a call; it has issued one that its device has `not_started`; `unfinished`, in
  /// one that others completed; or `no_dump`.
  std::string reason;
  Text kernel;  ///< That holds up its device, if it is known.
  TRACEWICK_FIELDS(rank, reason, kernel)
};

std::vector<SuspectRow> find_suspects(std::span<const Member> members, std::span<const Wait> waits);

}  // namespace tracewick::analysis::status
