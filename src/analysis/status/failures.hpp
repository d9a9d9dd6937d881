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
  /// False if it is only the first to fall silent: a killed process does not note its time.
  bool is_certain = false;
  /// If `member` is a helper, such as a loader worker: the process that failed because of it.
  const Member* brought_down = nullptr;
  /// If it is the job's command that failed. `member` is then only a late program of it.
  const trace::Ending* command = nullptr;
};

/// How the job's command ended, if it is no Python program; of several, one that failed.
const trace::Ending* end_of_command(std::span<const Member> members);

/// Whether the job as a whole failed, and not just a child that it did without.
bool job_failed(std::span<const Member> members);

/// What made the job fail; else the first failure that it survived, if that is worth a word.
std::optional<FirstFailure> find_first_failure(std::span<const Member> members);

/// The programs of a script, or the trials of a sweep, that failed besides `first`. Those with
/// another exception come first, and then those that made steps, and the latest.
std::vector<const Member*> other_failed_runs(const Member& first, std::span<const Member> members);

}  // namespace tracewick::analysis::status
