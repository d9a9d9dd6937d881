#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// Gives each member the failure that it or its parent noted.
void assign_failures(std::span<Member> members);

struct FirstFailure {
  const Member* member = nullptr;
  /// False if the member only fell silent first: a killed process does not record when it died.
  bool is_certain = false;
  /// If `member` is a helper, such as a loader worker: the process that failed because of it.
  const Member* brought_down = nullptr;
  /// Set if the job's command itself failed. `member` is then just one of its last programs.
  const trace::Ending* command = nullptr;
};

/// How the job's command ended, if it is not a Python program. Of several, a failed one is chosen.
const trace::Ending* end_of_command(std::span<const Member> members);

/// Whether the job as a whole failed, and not just a child that the job did not need.
bool job_failed(std::span<const Member> members);

/// What made the job fail, or else the first notable failure that the job survived.
std::optional<FirstFailure> find_first_failure(std::span<const Member> members);

/// The programs of a script, or the trials of a sweep, that failed besides `first`. They are
/// ordered by having a different exception, then by having trained, then latest first.
std::vector<const Member*> other_failed_runs(const Member& first, std::span<const Member> members);

}  // namespace tracewick::analysis::status
