#include "analysis/status/failures.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

namespace tracewick::analysis::status {
namespace {

/// How long a launcher may take to notice that a child has ended.
constexpr trace::Nanos kNoticing = std::chrono::nanoseconds(std::chrono::seconds(1)).count();

/// As launchers do to the survivors.
bool was_told_to_stop(const Member& member) {
  return member.failure && (member.failure->status == -SIGTERM ||
                            member.failure->status == -SIGINT || member.failure->status == -SIGHUP);
}

}  // namespace

void assign_failures(std::span<Member> members) {
  std::map<std::tuple<std::string_view, std::int64_t>, std::vector<Member*>> by_pid;
  for (Member& member : members)
    by_pid[{member.process.clock, member.process.pid}].push_back(&member);
  for (const Member& witness : members) {
    for (const trace::Ending& ending : witness.process.endings) {
      // Pids are reused, so it is the latest of those that had begun by then.
      Member* subject = nullptr;
      for (Member* member : by_pid[{witness.process.clock, ending.pid}]) {
        if (member->process.time.start <= ending.time) subject = member;
      }
      if (subject == nullptr || subject->process.state == trace::ProcessState::kRunning) continue;
      if (!subject->failure) {
        subject->failure = ending;
      } else if (subject == &witness) {
        subject->failure = {ending.pid, ending.time, subject->failure->status, ending.exception};
      } else {
        subject->failure->status = ending.status;
      }
      // The parent's word also settles the state of a process on another host.
      if (subject->process.state == trace::ProcessState::kUnknown) {
        subject->process.state = trace::ProcessState::kDied;
      }
    }
  }
}

std::optional<FirstFailure> find_first_failure(std::span<const Member> members) {
  const bool has_ranks = std::ranges::any_of(members, &Member::leads_rank);
  std::vector<const Member*> failed;
  trace::Nanos first_known = trace::kAllTime.end - kNoticing;
  for (const Member& member : members) {
    if (!member.has_failed() || (has_ranks && !member.leads_rank)) continue;
    failed.push_back(&member);
    if (member.failure) first_known = std::min(first_known, member.failure->time);
  }
  std::erase_if(failed, [&](const Member* member) {
    return member->failure && member->failure->time > first_known + kNoticing;
  });
  if (!std::ranges::all_of(failed,
                           [](const Member* member) { return was_told_to_stop(*member); })) {
    std::erase_if(failed, [](const Member* member) { return was_told_to_stop(*member); });
  }
  if (failed.empty()) return std::nullopt;

  const Member* const first =
      std::ranges::min(failed, {}, [](const Member* member) { return member->process.time.end; });
  const bool is_certain = std::ranges::all_of(failed, [&](const Member* other) {
    if (other == first) return true;
    if (!first->failure || !other->failure) return false;
    // A rank that went on to fail by itself had outlived one that was killed.
    return other->process.time.end > first->failure->time ||
           (first->failure->status < 0 && other->failure->status > 0);
  });
  return FirstFailure{first, is_certain};
}

}  // namespace tracewick::analysis::status
