#include "analysis/status/failures.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace tracewick::analysis::status {
namespace {

/// How long a launcher may take to notice that a child has ended.
constexpr trace::Nanos kNoticing = std::chrono::nanoseconds(std::chrono::seconds(1)).count();

/// A child that failed this long before the job did, such as a probe, did not bring it down. A
/// DataLoader looks at its workers every 5 s.
constexpr trace::Nanos kLongestChain = 10 * kNoticing;

bool raised(const Member& member, std::string_view type) {
  return member.failure && member.failure->exception.starts_with(type);
}

/// Whether it was stopped from outside, as by a launcher after another rank failed, or by the user.
bool was_told_to_stop(const Member& member) {
  if (!member.failure) return false;
  const trace::Ending& failure = *member.failure;
  if (!failure.exception.empty()) {
    return raised(member, "KeyboardInterrupt") || raised(member, "SignalException");
  }
  return failure.sent_by_parent || failure.status == -SIGTERM || failure.status == -SIGINT ||
         failure.status == -SIGHUP || failure.status == -SIGPIPE;
}

bool chose_its_status(const Member& member) {
  return raised(member, "SystemExit") ||
         (member.failure && member.failure->status > 0 && member.failure->exception.empty());
}

/// A child normally reports a result by its exit status, and `python -c` also by an exception.
bool is_routine_failure(const Member& member) {
  return chose_its_status(member) ||
         (member.name == "python -c" && member.failure && member.failure->status > 0);
}

/// If a collective failed, the member's exception was probably caused by another rank.
bool lost_a_collective(const Member& member) {
  return std::ranges::any_of(member.communication.collectives, &trace::Collective::failed);
}

/// Takes the earlier time: exit handlers may run long after an exception, and a parent notices a
/// death late.
trace::Nanos failed_at(const Member& member) {
  return member.failure ? std::min(member.time.end, member.failure->time) : member.time.end;
}

bool trains(const Member& member) { return member.leads_rank || member.last_step; }

/// Tells a shell script's main Python programs from its checks and monitors.
class Script {
 public:
  explicit Script(std::span<const Member> members) : command_(end_of_command(members)) {
    std::map<std::pair<std::string_view, std::int64_t>, const Member*> by_pid;
    for (const Member& member : members) by_pid[{member.clock, member.owner.pid}] = &member;
    for (const Member& member : members) {
      if (!member.has_parent) programs_.push_back(&member);
      const Member* next = trains(member) ? &member : nullptr;
      while (next != nullptr && training_.insert(next).second) {
        const auto parent = by_pid.find({next->clock, next->parent_pid});
        next = parent == by_pid.end() ? nullptr : parent->second;
      }
    }
  }

  [[nodiscard]] bool is_training(const Member& member) const { return training_.contains(&member); }

  /// Whether the job could do without a failed program.
  [[nodiscard]] bool does_without(const Member& failed) const {
    if (training_.contains(&failed)) return false;
    const auto any_other = [&](const auto& fits) {
      return std::ranges::any_of(programs_, [&](const Member* other) {
        return other != &failed && other->clock == failed.clock && fits(*other);
      });
    };
    const bool has_training = any_other([&](auto& other) { return training_.contains(&other); });
    // Only the script saw this program end, as when it kills a monitor.
    const bool ran_in_background = !failed.failure && any_other([&](const Member& other) {
      return training_.contains(&other) || other.time.start < failed.time.end;
    });
    const bool came_before_work = any_other([&](const Member& other) {
      const bool is_longer = !other.has_failed() && other.until > failed.until &&
                             other.since(other.time.start) > failed.time.length();
      return is_longer || (training_.contains(&other) && other.time.start > failed.time.end);
    });
    if (ran_in_background || came_before_work) return true;
    // The trace cannot tell whether side work made the script fail. `failed_command` names both.
    return command_ != nullptr &&
           (has_training || fails_apart_from(failed) || any_other([&](const Member& other) {
              return !other.has_failed() && other.time.length() > failed.time.length();
            }));
  }

 private:
  /// Whether the script failed much later than its last program, or with another status.
  [[nodiscard]] bool fails_apart_from(const Member& failed) const {
    const bool is_last = std::ranges::none_of(
        programs_, [&](const Member* other) { return other->time.start > failed.time.start; });
    if (command_->status <= 0 || !failed.failure || !is_last) return false;
    return command_->time > std::max(failed.time.end, failed.failure->time) + (2 * kNoticing) ||
           (failed.failure->status > 0 && failed.failure->status != command_->status);
  }

  const trace::Ending* command_;
  std::vector<const Member*> programs_;  // Those without a recorded parent.
  std::set<const Member*> training_;     // Those that train, and their ancestors.
};

/// The failed processes that the job cannot do without.
std::vector<const Member*> essential_failures(std::span<const Member> members) {
  // A sweep survives a failed trial, and a shell script may retry.
  std::set<std::pair<std::string_view, std::int64_t>> served_parents;
  std::map<std::string_view, trace::Nanos> last_good_starts;
  for (const Member& member : members) {
    if (!member.last_step || member.has_failed() || member.state != trace::ProcessState::kExited)
      continue;
    served_parents.emplace(member.clock, member.parent_pid);
    trace::Nanos& start = last_good_starts[member.name];
    start = std::max(start, member.time.start);
  }
  const auto another_run_succeeded = [&](const Member& member) {
    if (member.owner.rank) return false;
    return member.has_parent ? served_parents.contains({member.clock, member.parent_pid})
                             : last_good_starts[member.name] > member.time.end;
  };
  const Script script(members);
  std::vector<const Member*> failed;
  for (const Member& member : members) {
    if (!member.has_failed() || member.was_restarted || another_run_succeeded(member)) continue;
    if (trains(member) || (!member.has_parent && !script.does_without(member)))
      failed.push_back(&member);
  }
  // A script survived every attempt but its last, and every check before that attempt.
  std::map<std::pair<std::string_view, std::string_view>, trace::Nanos> last_starts;
  for (const Member* member : failed) {
    for (const std::string_view name : {std::string_view(member->name), std::string_view()}) {
      trace::Nanos& start = last_starts[{member->clock, name}];
      if (!member->has_parent) start = std::max(start, member->time.start);
    }
  }
  std::erase_if(failed, [&](const Member* member) {
    const std::string_view name =
        script.is_training(*member) ? std::string_view(member->name) : std::string_view();
    return !member->has_parent && !member->owner.rank &&
           last_starts.at({member->clock, name}) > member->time.end;
  });
  return failed;
}

bool ends_job(const Member* failed) { return !failed->has_parent || !was_told_to_stop(*failed); }

/// Keeps the members that fit, or all of them if none does.
void keep_only(std::vector<const Member*>& members, const auto& fits) {
  if (std::ranges::none_of(members, fits)) return;
  std::erase_if(members, [&](const Member* member) { return !fits(member); });
}

std::optional<FirstFailure> earliest_of(std::vector<const Member*> failed) {
  trace::Nanos first_known = trace::kAllTime.end - kNoticing;
  for (const Member* member : failed) {
    if (member->failure) first_known = std::min(first_known, member->failure->time);
  }
  std::erase_if(failed, [&](const Member* member) {
    return member->failure && member->failure->time > first_known + kNoticing;
  });
  keep_only(failed, [](const Member* member) { return !was_told_to_stop(*member); });
  keep_only(failed, [](const Member* member) { return !lost_a_collective(*member); });
  if (failed.empty()) return std::nullopt;

  const Member* const first =
      std::ranges::min(failed, {}, [](const Member* member) { return failed_at(*member); });
  const bool is_certain = std::ranges::all_of(failed, [&](const Member* other) {
    if (other == first) return true;
    if (!first->failure || !other->failure) return false;
    // If one rank was killed and another raised or exited, the killed one came first.
    return failed_at(*other) > first->failure->time ||
           (first->failure->status < 0 && other->failure->status > 0);
  });
  return FirstFailure{first, is_certain};
}

/// The child whose failure `parent` has only passed on, or null.
const Member* cause_among_children(const Member& parent, std::span<const Member> members) {
  if (!parent.failure || was_told_to_stop(parent)) return nullptr;
  const trace::Ending& failure = *parent.failure;
  if (failure.exception.empty() && failure.status < 0) return nullptr;
  // As in CalledProcessError, ProcessExitedException and ChildFailedError.
  const std::string_view type =
      std::string_view(failure.exception).substr(0, failure.exception.find(' '));
  const bool heeds_status = chose_its_status(parent) || type.starts_with("Child") ||
                            type.find("Process") != std::string_view::npos;
  std::set<std::int64_t> reported;
  for (const trace::Ending& ending : parent.endings) reported.insert(ending.pid);
  std::vector<const Member*> failed;
  for (const Member& child : members) {
    // A fork server's child is reported to the process that asked for it.
    const bool is_child =
        child.parent_pid == parent.owner.pid || reported.contains(child.owner.pid);
    if (!is_child || child.clock != parent.clock) continue;
    if (child.time.start <= parent.time.start) continue;  // Pids are reused.
    if (!child.failure || child.was_restarted || was_told_to_stop(child)) continue;
    const bool is_just_before =
        failed_at(child) < failure.time && child.failure->time >= failure.time - kLongestChain;
    if (is_just_before && (heeds_status || !is_routine_failure(child))) failed.push_back(&child);
  }
  keep_only(failed, [](const Member* child) { return !is_routine_failure(*child); });
  const std::optional<FirstFailure> first = earliest_of(std::move(failed));
  return first ? first->member : nullptr;
}

std::optional<FirstFailure> first_survived(std::span<const Member> members) {
  std::vector<const Member*> failed;
  for (const Member& member : members) {
    if (!member.failure || was_told_to_stop(member)) continue;
    if (member.was_restarted || !is_routine_failure(member)) failed.push_back(&member);
  }
  keep_only(failed, [](const Member* member) { return member->was_restarted; });
  return earliest_of(std::move(failed));
}

/// The failure of a script whose main work succeeded. It is attributed to the last program that
/// failed in or after that work, or else to the last program.
std::optional<FirstFailure> failed_command(std::span<const Member> members) {
  const trace::Ending* const command = end_of_command(members);
  if (command == nullptr || command->status == 0) return std::nullopt;
  trace::Nanos work_end = trace::kAllTime.start;
  for (const Member& member : members) {
    if (trains(member)) work_end = std::max(work_end, member.time.end);
  }
  const auto last = std::ranges::max_element(members, {}, [&](const Member& member) {
    const bool failed_after_work =
        member.failure && member.has_failed() && (member.time.start > work_end || trains(member));
    return std::tuple(!member.has_parent, failed_after_work, member.time.end);
  });
  return FirstFailure{.member = &*last, .is_certain = true, .command = command};
}

/// Takes the exception from the process's own record, and the exit status from its parent's.
void add_ending(Member& subject, const trace::Ending& ending, bool is_own) {
  if (!subject.failure) {
    subject.failure = ending;
  } else if (is_own) {
    subject.failure->time = ending.time;
    subject.failure->exception = ending.exception;
    subject.failure->message = ending.message;
    subject.failure->requested_bytes = ending.requested_bytes;
    subject.failure->unused_bytes = ending.unused_bytes;
  } else {
    subject.failure->status = ending.status;
    subject.failure->sent_by_parent = ending.sent_by_parent;
  }
  subject.failure->was_oom_killed = subject.failure->was_oom_killed || ending.was_oom_killed;
  // An ending also settles the state of a process on another host.
  if (subject.state == trace::ProcessState::kUnknown) {
    subject.state = trace::ProcessState::kDied;
  }
}

}  // namespace

const trace::Ending* end_of_command(std::span<const Member> members) {
  const trace::Ending* found = nullptr;
  for (const Member& member : members) {
    for (const trace::Ending& ending : member.endings) {
      if (!ending.command.empty() && (found == nullptr || found->status == 0)) found = &ending;
    }
  }
  return found;
}

bool job_failed(std::span<const Member> members) {
  return std::ranges::any_of(essential_failures(members), ends_job) || failed_command(members);
}

std::vector<const Member*> other_failed_runs(const Member& first, std::span<const Member> members) {
  std::vector<const Member*> others;
  for (const Member& other : members) {
    if (&other == &first || first.owner.rank || other.owner.rank || !other.has_failed()) continue;
    if (was_told_to_stop(other) || other.has_parent != first.has_parent) continue;
    const bool is_alike = other.name == first.name || (trains(other) && trains(first));
    const bool is_loud_program = !other.has_parent && other.failure && !is_routine_failure(other);
    if ((is_alike || is_loud_program) && other.owner.pid != first.parent_pid)
      others.push_back(&other);
  }
  std::ranges::sort(others, std::greater{}, [&](const Member* other) {
    const bool differs =
        other->failure && first.failure && other->failure->exception != first.failure->exception;
    return std::tuple(differs, trains(*other), other->time.start);
  });
  return others;
}

void assign_failures(std::span<Member> members) {
  std::map<std::tuple<std::string_view, std::int64_t>, std::vector<Member*>> by_pid;
  for (Member& member : members) by_pid[{member.clock, member.owner.pid}].push_back(&member);
  for (const Member& witness : members) {
    for (const trace::Ending& ending : witness.endings) {
      if (!ending.command.empty()) continue;
      // Pids are reused, so take the latest process with this pid that had begun by then.
      Member* subject = nullptr;
      for (Member* member : by_pid[{witness.clock, ending.pid}]) {
        if (member->time.start <= ending.time) subject = member;
      }
      if (subject == nullptr) continue;
      // A process that has raised may still be waiting for its threads.
      if (subject->state == trace::ProcessState::kRunning && subject != &witness) continue;
      add_ending(*subject, ending, subject == &witness);
    }
  }
}

std::optional<FirstFailure> find_first_failure(std::span<const Member> members) {
  std::vector<const Member*> failed = essential_failures(members);
  if (std::ranges::none_of(failed, ends_job)) {
    const std::optional<FirstFailure> command = failed_command(members);
    return command ? command : first_survived(members);
  }
  // A launcher fails because its ranks do, unless it has only stopped them.
  if (std::ranges::any_of(
          failed, [](const Member* member) { return member->leads_rank && ends_job(member); })) {
    keep_only(failed, [](const Member* member) { return member->leads_rank; });
  } else {
    keep_only(failed, [](const Member* member) { return !was_told_to_stop(*member); });
  }
  std::optional<FirstFailure> first = earliest_of(std::move(failed));
  if (!first) return std::nullopt;
  const Member* const ancestor = first->member;
  while (const Member* const child = cause_among_children(*first->member, members)) {
    first->member = child;
    first->brought_down = ancestor;
  }
  return first;
}

}  // namespace tracewick::analysis::status
