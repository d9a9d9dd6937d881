#include "analysis/status/job_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <tuple>

#include "analysis/status/failures.hpp"
#include "analysis/status/waits.hpp"
#include "trace/error.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::status {

namespace {

using trace::ProcessState;

constexpr int kTimedOut = 124;  // The exit status of `timeout`.

struct FirstFailureRow {
  Owner owner;
  std::string host;
  bool certain = false;
  bool ends_job = false;
  Number brought_down;  ///< For a helper, the process that failed because of it.
  Number step;
  Moment start_ns;  ///< Of its last step, or of the process.
  Nanos duration_ns = 0;
  /// A script that failed by itself. The process is then a late program of it.
  Text command;
  Number command_status;
  /// The command around the process, if it ended well, or alone can tell how the process died.
  Text wrapper;
  Number wrapper_status;
  std::int64_t other_runs = 0;  ///< Of a sweep or a script, which failed too.
  Number other_run;             ///< The process of the most telling of them.
  bool oom_killed = false;
  Number requested_bytes, unused_bytes;  ///< As an allocator's error gave them.
  TRACEWICK_FIELDS(owner, host, certain, ends_job, brought_down, step, start_ns, duration_ns,
                   command, command_status, wrapper, wrapper_status, other_runs, other_run,
                   oom_killed, requested_bytes, unused_bytes)
};

/// A rank's call in a collective or message that has not come to its end.
struct OpenCollectiveRow {
  Owner owner;
  std::size_t wait = 0;  ///< Equal for the calls of one.
  std::string group, backend;
  trace::CollectiveKind kind{};
  Number sequence, bytes, peer;
  bool failed = false;
  Moment start_ns;
  Number duration_ns;  ///< A dump does not say when it was taken.
  std::string missing_ranks, unseen_ranks, finished_ranks, blocked_ranks;
  bool others_step = false;  ///< All missing ranks go on making steps, so it is no hang.
  bool passed_over = false;  ///< As in `Wait`.
  Text caller;
  TRACEWICK_FIELDS(owner, wait, group, backend, kind, sequence, bytes, peer, failed, start_ns,
                   duration_ns, missing_ranks, unseen_ranks, finished_ranks, blocked_ranks,
                   others_step, passed_over, caller)
};

/// What a stalled GPU is running, or has queued next.
struct UnfinishedWorkRow {
  Owner owner;
  std::int64_t device = 0, stream = 0;
  std::string name, category;
  bool communicates = false;
  Moment until_ns;
  Number duration_ns;  ///< Unless it may still be queued.
  Number tid;
  Text operator_name, function;
  TRACEWICK_FIELDS(owner, device, stream, name, category, communicates, until_ns, duration_ns, tid,
                   operator_name, function)
};

std::vector<UnfinishedWorkRow> unfinished_work_rows(std::span<const Member> members) {
  std::vector<UnfinishedWorkRow> rows;
  for (const Member& member : members) {
    for (const trace::UnfinishedWork& work : member.unfinished_work) {
      rows.push_back({.owner = member.owner,
                      .device = work.device,
                      .stream = work.stream,
                      .name = work.name.text,
                      .category = std::string(work.name.category_label()),
                      .communicates = work.communicates(),
                      .until_ns = member.until,
                      .duration_ns = work.start ? Number(member.since(*work.start)) : Number(),
                      .tid = unless_zero(work.tid),
                      .operator_name = text_or_null(work.operator_name),
                      .function = text_or_null(work.function)});
    }
  }
  return rows;
}

/// A rank in the dumps' groups that has left no usable dump.
struct AbsentDumpRow {
  std::int64_t rank = 0;
  TRACEWICK_FIELDS(rank)
};

std::vector<AbsentDumpRow> absent_dump_rows(std::span<const Member> members) {
  std::map<std::string_view, const trace::Group*> groups;
  for (const Member& member : members) {
    if (!member.communication.is_dump) continue;
    for (const trace::Group& group : member.communication.groups) {
      if (!group.ranks.empty()) groups.try_emplace(group.name, &group);
    }
  }
  std::set<std::int64_t> ranks;
  for (const auto& [name, group] : groups)
    std::ranges::copy(group->ranks.listed(), std::inserter(ranks, ranks.end()));
  for (const Member& member : members) {
    if (member.sees_collectives) ranks.erase(member.owner.rank.value_or(-1));
  }
  std::vector<AbsentDumpRow> rows;
  rows.reserve(ranks.size());
  for (const std::int64_t rank : ranks) rows.push_back({rank});
  return rows;
}

std::vector<FirstFailureRow> first_failure_rows(std::span<const Member> members) {
  std::vector<FirstFailureRow> failures;
  if (const auto first = find_first_failure(members)) {
    const Member& member = *first->member;
    const Nanos start = member.last_step ? member.last_step->host.end : member.time.start;
    failures.push_back({.owner = member.owner,
                        .host = member.host,
                        .certain = first->is_certain,
                        .ends_job = job_failed(members),
                        .brought_down = first->brought_down == nullptr
                                            ? Number()
                                            : Number(static_cast<std::int64_t>(
                                                  first->brought_down->owner.process)),
                        .step = member.last_step ? Number(member.last_step->number + 1) : Number(),
                        .start_ns = start,
                        .duration_ns = member.since(start)});
    if (const auto& failure = member.failure) {
      failures.back().oom_killed = failure->was_oom_killed;
      failures.back().requested_bytes = failure->requested_bytes;
      failures.back().unused_bytes = failure->unused_bytes;
    }
    if (const auto others = other_failed_runs(member, members); !others.empty()) {
      failures.back().other_runs = std::ssize(others);
      failures.back().other_run = static_cast<std::int64_t>(others.front()->owner.process);
    }
    if (first->command != nullptr) {
      failures.back().command = first->command->command;
      failures.back().command_status = first->command->status;
    } else if (const trace::Ending* const wrapper = end_of_command(members);
               wrapper != nullptr &&
               (wrapper->status == 0 || wrapper->status == kTimedOut || !member.failure)) {
      failures.back().wrapper = wrapper->command;
      failures.back().wrapper_status = wrapper->status;
    }
  }
  return failures;
}

bool runs_job_work(const Member& member) {
  return member.last_step || !member.communication.groups.empty();
}

/// The processes that began and ended while a process of the same host and rank ran the job's work.
/// That process probably started them through a shell, which is not recorded.
std::set<const Member*> started_through_shell(std::span<const Member> members) {
  std::map<std::pair<std::string_view, Number>, std::vector<Interval>> working_times;
  for (const Member& member : members) {
    if (!runs_job_work(member)) continue;
    working_times[{member.clock, member.owner.rank}].push_back(
        {member.time.start,
         member.state == ProcessState::kRunning ? trace::kAllTime.end : member.time.end});
  }
  std::set<const Member*> found;
  for (const Member& member : members) {
    const auto encloses = [&member](Interval life) {
      // A process with a rank inherited it from its parent, whose events may stop first.
      return life.start < member.time.start &&
             (member.owner.rank ? member.time.start : member.time.end) < life.end;
    };
    if (!member.clock.empty() && !runs_job_work(member) &&
        std::ranges::any_of(working_times[{member.clock, member.owner.rank}], encloses)) {
      found.insert(&member);
    }
  }
  return found;
}

void choose_leaders(std::span<Member> members) {
  std::set<std::tuple<std::string_view, std::int64_t, Number>> with_rank;
  std::set<std::pair<std::string_view, std::int64_t>> all;
  for (const Member& member : members) {
    with_rank.emplace(member.clock, member.owner.pid, member.owner.rank);
    all.emplace(member.clock, member.owner.pid);
  }
  const std::set<const Member*> grandchildren = started_through_shell(members);
  const auto is_helper = [&](const Member& member) {
    return grandchildren.contains(&member) ||
           (member.communication.groups.empty() &&
            with_rank.contains({member.clock, member.parent_pid, member.owner.rank}));
  };
  const auto standing = [&](const Member* member) {
    return std::pair(!is_helper(*member), member->time.start);
  };
  std::map<std::int64_t, Member*> leaders;
  for (Member& member : members) {
    member.has_parent =
        all.contains({member.clock, member.parent_pid}) || grandchildren.contains(&member);
    if (!member.owner.rank) continue;
    Member*& leader = leaders[*member.owner.rank];
    if (leader == nullptr || standing(&member) >= standing(leader)) leader = &member;
  }
  for (const auto& [rank, leader] : leaders) leader->leads_rank = true;
  for (Member& member : members) {
    member.was_restarted = member.owner.rank && !member.leads_rank && !is_helper(member) &&
                           leaders.at(*member.owner.rank)->time.start > member.time.end;
  }
}

void set_known_until(std::span<Member> members) {
  Nanos last_event = trace::kAllTime.start;
  // A launcher records each child's death. If it recorded none, the child lived as long as it did.
  std::map<std::pair<std::string_view, std::int64_t>, Nanos> dead_until;
  for (const Member& member : members) {
    last_event = std::max(last_event, member.time.end);
    if (member.state == ProcessState::kDied) {
      dead_until[{member.clock, member.owner.pid}] = member.time.end;
    }
  }
  for (Member& member : members) {
    member.until = member.time.end;
    if (member.state == ProcessState::kRunning) {
      member.until = std::max(member.until, member.read_at.value_or(last_event));
    } else if (member.state == ProcessState::kDied && member.failure) {
      member.until = std::max(member.until, member.failure->time);
    } else if (member.state == ProcessState::kDied && member.leads_rank) {
      const auto parent = dead_until.find({member.clock, member.parent_pid});
      if (parent != dead_until.end()) member.until = std::max(member.until, parent->second);
    } else if (member.state == ProcessState::kUnknown && member.read_at) {
      member.until = last_event;
    }
  }
}

void join_windows(std::span<Member> members) {
  std::map<std::tuple<std::string_view, std::int64_t, Number>, std::vector<Member*>> alike;
  for (Member& member : members) {
    member.first_window = member.owner.process;
    if (member.state == ProcessState::kUnknown)
      alike[{member.host, member.owner.pid, member.owner.rank}].push_back(&member);
  }
  for (auto& [key, windows] : alike) {
    Interval covered = windows.front()->time;
    Nanos sum = 0;
    for (const Member* window : windows) {
      covered = {std::min(covered.start, window->time.start),
                 std::max(covered.end, window->time.end)};
      sum += window->time.length();
    }
    if (sum > covered.length()) continue;  // They ran at once.
    for (Member* window : windows) window->first_window = windows.front()->owner.process;
  }
}

/// torch reuses the dumps' file names in each run, so a rank that wrote no dump leaves an old one.
void require_dumps_of_one_job(std::span<const Member> members) {
  constexpr Nanos kLongestHang = std::chrono::nanoseconds(std::chrono::hours(24)).count();
  const auto refuse = [](const Member& one, const Member& other, const std::string& cause) {
    throw trace::FileError(one.name, "this dump and " + other.name + " are of two jobs: " + cause,
                           "Give the dumps of one job, and remove those of earlier runs");
  };
  const auto world_of = [](const Member& member) -> std::size_t {
    const auto& groups = member.communication.groups;
    const auto all = std::ranges::find(groups, "0", &trace::Group::name);
    return all == groups.end() ? 0 : all->ranks.size();
  };
  const Member* sized = nullptr;
  std::map<Nanos, const Member*> by_time;
  for (const Member& member : members) {
    if (!member.communication.is_dump) continue;
    if (member.time.end > 0) by_time.emplace(member.time.end, &member);
    if (world_of(member) == 0) continue;
    if (sized == nullptr) sized = &member;
    if (world_of(member) != world_of(*sized))
      refuse(member, *sized, fmt::format("of {} and {} ranks", world_of(member), world_of(*sized)));
  }
  if (by_time.empty() || by_time.rbegin()->first - by_time.begin()->first <= kLongestHang) return;
  refuse(*by_time.begin()->second, *by_time.rbegin()->second, "it is older by more than a day");
}

}  // namespace

void relate(std::span<Member> members) {
  require_dumps_of_one_job(members);
  assign_failures(members);
  choose_leaders(members);
  set_known_until(members);
  join_windows(members);
}

Fate fate_of(const Member& member) {
  Fate fate{.owner = member.owner,
            .state = member.state,
            .name = member.name,
            .host = member.host,
            .leads_rank = member.leads_rank,
            .restarted = member.was_restarted,
            .is_dump = member.communication.is_dump};
  if (member.failure) {
    if (member.failure->status != 0) fate.exit_status = member.failure->status;
    fate.exception = text_or_null(member.failure->exception);
  }
  if (member.threads.empty() || member.state == ProcessState::kExited) return fate;
  const OpenSlice* const own = member.threads.front().innermost_own_call();
  const OpenSlice* const innermost = member.threads.front().innermost_call();
  if (innermost == nullptr) return fate;
  trace::Name function = (own != nullptr ? own : innermost)->name;
  if (const auto& sampled = member.sampled_line;
      sampled && own != nullptr && member.knows_line_of(*own)) {
    fate.running_line = function.line = sampled->line;
    const bool is_live = member.state == ProcessState::kRunning;
    fate.running_line_ns =
        is_live ? member.since(sampled->since)
                : std::max<Nanos>(0, std::min(sampled->seen, member.until) - sampled->since);
  }
  fate.function = located(function, 2);
  fate.may_be_deeper = member.may_have_died_deeper(*innermost);
  if (own != nullptr && own != innermost) fate.inside = innermost->name.text;
  // Without the parent's record, we know when a dead process fell silent but not when it died.
  if ((member.state == ProcessState::kRunning || member.failure) && !fate.may_be_deeper)
    fate.inside_ns = member.since(innermost->start);
  return fate;
}

void add_job_state(std::span<const Member> members, Tables& tables) {
  tables.emplace_back("first_failure", first_failure_rows(members));

  std::vector<OpenCollectiveRow> calls;
  std::size_t number = 0;
  const std::vector<Wait> waits = find_waits(members);
  for (const Wait& wait : waits) {
    const std::string missing = trace::ranks::rank_list(wait.missing);
    const std::string unseen = trace::ranks::rank_list(wait.unseen);
    const std::string blocked = trace::ranks::rank_list(wait.blocked);
    const std::string finished = trace::ranks::rank_list(wait.finished);
    for (const auto& [member, call, start, is_seen] : wait.waiting) {
      const trace::Communication& own = member->communication;
      const std::optional<Nanos> end = call->end ? call->end : call->completed;
      const Nanos length = end ? std::max<Nanos>(0, *end - start) : member->since(start);
      const auto state = std::ranges::find(own.states, call->group, &trace::GroupState::group);
      calls.push_back({.owner = member->owner,
                       .wait = number,
                       .group = wait.group->name,
                       .backend = wait.group->backend,
                       .kind = call->kind,
                       .sequence = call->sequence,
                       .bytes = std::max(call->input_bytes, call->output_bytes),
                       .peer = call->peer,
                       .failed = call->failed,
                       .start_ns = start,
                       .duration_ns = own.is_dump ? Number() : length,
                       .missing_ranks = missing,
                       .unseen_ranks = unseen,
                       .finished_ranks = finished,
                       .blocked_ranks = blocked,
                       .others_step = wait.is_outrun(),
                       .passed_over = wait.is_passed_over,
                       .caller = state == own.states.end() ? Text() : text_or_null(state->caller)});
    }
    ++number;
  }
  tables.emplace_back("open_collectives", std::move(calls));
  tables.emplace_back("suspects", find_suspects(members, waits));
  tables.emplace_back("absent_dumps", absent_dump_rows(members));
  tables.emplace_back("unfinished_gpu_work", unfinished_work_rows(members));
}

}  // namespace tracewick::analysis::status
