#pragma once

#include <optional>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

struct HostWait {
  Nanos from = 0;
  /// False if no thread is seen waiting. The process may be polling, or be stuck elsewhere.
  bool is_seen = true;
};

/// For an unfinished call of a back end that works on the host, such as Gloo. Null if the call is
/// asynchronous and the process has gone on to other work.
std::optional<HostWait> host_wait(const Member& member, const trace::Collective& call);

}  // namespace tracewick::analysis::status
