#include "analysis/status/host_waits.hpp"

#include <algorithm>
#include <ranges>

#include "trace/spellings.hpp"

namespace tracewick::analysis::status {
namespace {

using trace::Role;

const OpenSlice* innermost_call(const Thread& thread) {
  for (const OpenSlice& slice : std::views::reverse(thread.slices)) {
    if (slice.name.category != trace::Category::kAnnotation) return &slice;
  }
  return nullptr;
}

bool waits_for_ranks(const trace::Name& name) {
  const Role role = meaning_of(name).role;
  return role == Role::kCollective || role == Role::kRunsBackward || role == Role::kBackward ||
         trace::spellings::may_wait_for_ranks(name.file);
}

/// Whether the thread is in a function such as `barrier`, which has issued a later call.
bool is_in_later_call(const Thread& thread, const Member& member, const trace::Collective& call) {
  return std::ranges::any_of(thread.slices, [&](const OpenSlice& slice) {
    if (slice.start <= call.call.end || meaning_of(slice.name).role != Role::kCollective)
      return false;
    return std::ranges::any_of(member.communication.collectives, [&](const auto& other) {
      return other.tid == thread.tid && other.call.start >= slice.start;
    });
  });
}

bool went_on(const Member& member, const trace::Collective& call) {
  return (member.last_step && member.last_step->host.end > call.call.end) ||
         std::ranges::any_of(member.communication.collectives, [&](const auto& other) {
           return other.call.start > call.call.end && other.end && !other.failed;
         });
}

}  // namespace

std::optional<HostWait> host_wait(const Member& member, const trace::Collective& call) {
  const Nanos issued = call.call.start;
  // An exception has taken the process out of its calls.
  const bool has_raised = member.failure && !member.failure->exception.empty();
  if (has_raised || call.failed || member.threads.empty()) return HostWait{issued};
  const bool has_gone_on = went_on(member, call);
  bool is_elsewhere = has_gone_on;
  for (const Thread& thread : member.threads) {
    const OpenSlice* const innermost = innermost_call(thread);
    if (innermost == nullptr || !waits_for_ranks(innermost->name)) continue;
    if (!is_in_later_call(thread, member, call))
      return HostWait{has_gone_on ? std::max(issued, innermost->start) : issued};
    is_elsewhere = true;
  }
  return is_elsewhere ? std::nullopt : std::optional(HostWait{issued, false});
}

}  // namespace tracewick::analysis::status
