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
  };
  const trace::Group* group = nullptr;
  std::vector<Waiter> waiting;
  std::vector<std::int64_t> missing;  ///< Ranks that have not entered it.
  std::vector<std::int64_t> unseen;   ///< Ranks of which the trace cannot tell.
};

/// At most one collective of each group, and one message of each pair of ranks.
std::vector<Wait> find_waits(std::span<const Member> members);

}  // namespace tracewick::analysis::status
