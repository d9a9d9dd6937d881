#pragma once

#include <optional>
#include <span>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// Gives each member the failure that it or its parent noted.
void assign_failures(std::span<Member> members);

struct FirstFailure {
  const Member* member = nullptr;
  /// False if it is only the first to fall silent: a killed process does not note its time.
  bool is_certain = false;
};

/// Among the ranks, if the job has any.
std::optional<FirstFailure> find_first_failure(std::span<const Member> members);

}  // namespace tracewick::analysis::status
