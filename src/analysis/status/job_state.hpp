#pragma once

// How a job stands or ended. `status` and the report both ask here.

#include <span>
#include <string>
#include <vector>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// The columns of a process that `status` and the report share.
struct Fate {
  Owner owner;
  trace::ProcessState state{};
  std::string name;
  std::string host;
  bool leads_rank = false;
  bool restarted = false;
  bool is_dump = false;
  Number exit_status;
  Text exception;
  /// Unless it exited normally: the user's innermost function on the loop's thread, the innermost
  /// call if that differs, and that call's duration if known.
  Text function, inside;
  Number inside_ns;
  bool may_be_deeper = false;  ///< In a call that a budget left out.
  /// The line that is running in that function, and for how long it has been.
  Number running_line, running_line_ns;
  TRACEWICK_FIELDS(owner, state, name, host, leads_rank, restarted, is_dump, exit_status, exception,
                   function, inside, inside_ns, may_be_deeper, running_line, running_line_ns)
};

/// Fills in the fields of each member that depend on the other members.
void relate(std::span<Member> members);

// Call `relate` before these two.
Fate fate_of(const Member& member);
/// Adds `first_failure`, `open_collectives`, `suspects`, `absent_dumps` and `unfinished_gpu_work`.
void add_job_state(std::span<const Member> members, Tables& tables);

}  // namespace tracewick::analysis::status
