#include "analysis/status/host_waits.hpp"

#include <algorithm>

#include "trace/spellings.hpp"

namespace tracewick::analysis::status {
namespace {

using trace::Role;

constexpr Nanos kShortestStandstill = 2'000'000'000;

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

bool loop_waits_for_a_thread(const Member& member) {
  const OpenSlice* const call = member.threads.front().innermost_call();
  return call != nullptr && meaning_of(call->name).role == Role::kIdle;
}

/// When the member last finished a step or a later call, if that was after `call`.
std::optional<Nanos> last_progress(const Member& member, const trace::Collective& call) {
  Nanos last = member.last_step ? member.last_step->host.end : trace::kAllTime.start;
  for (const trace::Collective& other : member.communication.collectives) {
    if (other.call.start > call.call.end && other.end && !other.failed)
      last = std::max(last, *other.end);
  }
  return last > call.call.end ? std::optional(last) : std::nullopt;
}

}  // namespace

std::optional<HostWait> host_wait(const Member& member, const trace::Collective& call) {
  const Nanos issued = call.call.start;
  // An exception has taken the process out of its calls.
  const bool has_raised = member.failure && !member.failure->exception.empty();
  if (has_raised || call.failed || member.threads.empty()) return HostWait{issued};
  const std::optional<Nanos> progress = last_progress(member, call);
  bool is_elsewhere = progress.has_value();
  for (const Thread& thread : member.threads) {
    const OpenSlice* const innermost = thread.innermost_call();
    if (innermost == nullptr || !waits_for_ranks(innermost->name)) continue;
    const bool runs_loop = &thread == member.threads.data();
    if (!runs_loop && thread.tid != call.tid) continue;
    if (is_in_later_call(thread, member, call)) {
      is_elsewhere = true;
    } else if (!progress) {
      return HostWait{issued};
    } else if (runs_loop || (member.since(*progress) >= kShortestStandstill &&
                             loop_waits_for_a_thread(member))) {
      // A thread that listens for messages holds nothing up, unless the loop waits for it.
      return HostWait{std::max(innermost->start, runs_loop ? issued : *progress)};
    }
  }
  return is_elsewhere ? std::nullopt : std::optional(HostWait{issued, false});
}

}  // namespace tracewick::analysis::status
