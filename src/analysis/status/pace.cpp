#include "analysis/status/pace.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/meaning.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis::status {

namespace {

constexpr std::size_t kRecentSteps = 32;
/// While the main thread makes events, the recorder notes so several times within this interval.
constexpr Nanos kSightingLag = std::chrono::nanoseconds(std::chrono::seconds(1)).count();

struct PaceRow {
  Owner owner;
  bool is_top = false;  ///< No process of the trace started it, and it is no loader worker.
  bool sees_collectives = false;
  Number start_ns;  ///< Since 1970.
  Number steps, recent_step_ns;
  Number stalled_ns;  ///< Up to now. Null once it has ended.
  TRACEWICK_FIELDS(owner, is_top, sees_collectives, start_ns, steps, recent_step_ns, stalled_ns)
};

bool may_be_alive(const Member& member) {
  return member.read_at && (member.state == trace::ProcessState::kRunning ||
                            member.state == trace::ProcessState::kUnknown);
}

/// The activity of a process's descendants.
struct Descendants {
  Nanos last_event = trace::kAllTime.start;
  Nanos last_start = trace::kAllTime.start;  ///< Of the direct children that may be alive.
};

std::vector<Descendants> descendants_of(std::span<const Member> members) {
  std::vector<std::size_t> by_start(members.size());
  for (std::size_t at = 0; at < members.size(); ++at) by_start[at] = at;
  std::ranges::stable_sort(by_start, {}, [&](std::size_t at) { return members[at].time.start; });

  // Pids are reused, so a parent is the latest with its pid that began before the child.
  std::map<std::pair<std::string_view, std::int64_t>, std::size_t> latest;
  std::map<std::string_view, std::size_t> first_of_host;
  std::vector<std::pair<std::size_t, std::size_t>> links;
  for (const std::size_t at : by_start) {
    const Member& member = members[at];
    const auto parent = latest.find({member.clock, member.parent_pid});
    const std::size_t first = first_of_host.try_emplace(member.clock, at).first->second;
    const Number first_rank = members[first].owner.rank;
    if (parent != latest.end()) {
      links.emplace_back(parent->second, at);
    } else if (first != at && (!first_rank || first_rank == member.owner.rank)) {
      links.emplace_back(first, at);  // Probably through a shell, which is not recorded.
    }
    latest[{member.clock, member.owner.pid}] = at;
  }
  std::vector<Descendants> all(members.size());
  for (const auto& [parent, child] : std::views::reverse(links)) {
    Descendants& below = all[parent];
    below.last_event = std::max({below.last_event, all[child].last_event, members[child].time.end});
    if (may_be_alive(members[child]))
      below.last_start = std::max(below.last_start, members[child].time.start);
  }
  return all;
}

/// Whether it waits for a lock, queue, socket or process. A wait for a batch is the loop's work.
bool waits_for_others(const Thread& thread) {
  const auto is_loading = [](const OpenSlice& slice) {
    return trace::is_loading(meaning_of(slice.name).role);
  };
  return meaning_of(thread.slices.back().name).role == trace::Role::kIdle &&
         std::ranges::none_of(thread.slices, is_loading);
}

/// For a process without steps. Threads that log or send heartbeats go on while a job hangs, so
/// other threads and processes count only while the main thread has left the work to them.
Nanos last_activity(const Member& member, const Pace& pace, const Descendants& below) {
  const Nanos of_any = std::max(member.time.end, below.last_event);
  if (member.threads.empty()) return of_any;
  const Thread& main = member.threads.front();
  if (main.tid != member.owner.pid || waits_for_others(main)) return of_any;
  const Nanos seen =
      std::max(pace.main_thread_seen.value_or(member.time.end), main.slices.back().start);
  // The main thread may be waiting for its new child in `os.system`, which shows no call.
  const bool began_a_child_last = below.last_start >= seen - kSightingLag;
  if (began_a_child_last) return of_any;
  return member.time.end - seen <= kSightingLag ? member.time.end : seen;
}

/// Whether the main thread waits in a function that `is_it` accepts, with no user code below it.
bool main_thread_waits_in(const Member& member, bool (*is_it)(const trace::Name&)) {
  const auto main = std::ranges::find(member.threads, member.owner.pid, &Thread::tid);
  if (main == member.threads.end() || !waits_for_others(*main)) return false;
  for (const OpenSlice& slice : std::views::reverse(main->slices)) {
    if (is_it(slice.name)) return true;
    if (meaning_of(slice.name).is_users()) return false;
  }
  return false;
}

/// The stall of a process whose main thread waits for requests. Other threads may be working, stuck
/// or asleep between heartbeats, so only those that handle a request count as stalled.
Number stall_of_server(const Member& member, Nanos now, bool may_be_client) {
  const auto has = [](const Thread& thread, const auto& fits) {
    return std::ranges::any_of(thread.slices, fits, &OpenSlice::name);
  };
  Number longest;
  bool is_in_doubt = may_be_client;
  for (const Thread& thread : member.threads) {
    if (waits_for_others(thread) ||
        !has(thread, [](const trace::Name& name) { return meaning_of(name).is_users(); })) {
      continue;
    }
    const OpenSlice& innermost = thread.slices.back();
    is_in_doubt = true;
    if (has(thread, trace::handles_request) && !trace::reads_socket(innermost.name))
      longest = std::max(longest.value_or(0), now - innermost.start);
  }
  return longest || is_in_doubt ? longest : 0;
}

/// A server's step begins with its request, and not with the wait for that.
Nanos start_of_step(const Member& member, const Pace& pace, Nanos last_end) {
  if (member.threads.empty()) return last_end;
  for (const OpenSlice& slice : member.threads.front().slices) {
    if (slice.start > last_end)
      return 2 * pace.idle > slice.start - last_end ? slice.start : last_end;
  }
  return last_end;
}

Number stall_of(const Member& member, const Pace& pace, const Descendants& below) {
  if (!member.read_at || !may_be_alive(member)) return {};
  // Steps go on during a pause, and other events do not.
  if (!pace.last_step_end && member.paused) return {};
  if (const bool is_server = main_thread_waits_in(member, trace::serves);
      !pace.trains && (is_server || main_thread_waits_in(member, trace::runs_event_loop))) {
    return stall_of_server(member, *member.read_at, !is_server);
  }
  const Nanos since = pace.last_step_end ? start_of_step(member, pace, *pace.last_step_end)
                                         : last_activity(member, pace, below);
  return std::max<Nanos>(0, *member.read_at - since);
}

}  // namespace

Pace pace_of(const trace::Process& process) {
  const trace::History& history = process.history;
  const std::vector<trace::Step>& steps = process.steps.list;
  Pace pace{.trains = process.steps.trains, .idle = history.split.idle};
  std::vector<Nanos> recent;
  for (const trace::Step& step : std::views::reverse(steps) | std::views::take(kRecentSteps)) {
    if (step.number != 0) recent.push_back(step.host.length());
  }
  if (!recent.empty()) pace.recent_step_ns = trace::median_of(std::move(recent));

  if (history.steps != 0) {
    // The history has the last step even if it is too old to be listed.
    pace.steps = history.steps;
    pace.last_step_end = history.in_steps.end;
  } else if (!steps.empty()) {
    // Of a recording, only the latest steps were read.
    pace.steps = process.read_at ? steps.back().number + 1 : std::ssize(steps);
    pace.last_step_end = steps.back().host.end;
  } else if (process.read_at) {
    pace.steps = 0;
    // The split grows with the main thread's events, but not during a gap.
    if (history.split.time != 0 && process.omissions.gaps.empty())
      pace.main_thread_seen = process.time.start + history.split.time;
  }
  return pace;
}

Table pace_table(std::span<const Member> members, std::span<const Pace> paces) {
  const std::vector<Descendants> below = descendants_of(members);
  std::vector<PaceRow> rows;
  rows.reserve(members.size());
  for (std::size_t at = 0; at < members.size(); ++at) {
    const Member& member = members[at];
    rows.push_back({.owner = member.owner,
                    .is_top = !member.has_parent && !trace::is_loader_worker(member.name),
                    .sees_collectives = member.sees_collectives,
                    .start_ns = member.read_at ? Number(member.time.start) : Number(),
                    .steps = paces[at].steps,
                    .recent_step_ns = paces[at].recent_step_ns,
                    .stalled_ns = stall_of(member, paces[at], below[at])});
  }
  return {"pace", std::move(rows)};
}

}  // namespace tracewick::analysis::status
