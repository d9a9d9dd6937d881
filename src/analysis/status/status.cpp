#include "analysis/status/status.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/overview.hpp"
#include "analysis/status/failures.hpp"
#include "analysis/status/waits.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis::status {
namespace {

using trace::ProcessState;

struct Job {
  std::vector<Member> members;
  trace::Losses losses;

  void merge(Job&& other) {
    std::ranges::move(other.members, std::back_inserter(members));
    losses.merge(other.losses);
  }
};

bool is_paused(const trace::Process& process) {
  const std::vector<trace::Gap>& gaps = process.omissions.gaps;
  return !gaps.empty() && gaps.back().paused && gaps.back().time.end >= process.time.end;
}

Job summarize(const trace::Part& part) {
  Job job{.losses = part.losses};
  for (const trace::Process& process : part.processes) {
    Member& member = job.members.emplace_back(process);
    // An imported trace is a window, whose last collective need not be the rank's.
    member.sees_collectives = process.read_at && part.losses.count("collectives_missing") == 0;
    for (const trace::Track& track : process.tracks) {
      // A thread that was blocked when a pause began has not ended its calls, but may have left
      // them.
      if (track.kind != trace::TrackKind::kThread || is_paused(process)) continue;
      Thread thread{track.tid, track.name};
      part.for_each_slice(track, [&](const trace::Slice& slice) {
        if (slice.has(trace::flag::kOpen))
          thread.slices.push_back({part.names[slice.name], slice.start});
      });
      if (!thread.slices.empty()) member.threads.push_back(std::move(thread));
    }
  }
  return job;
}

void choose_leaders(std::span<Member> members) {
  std::set<std::tuple<std::string_view, std::int64_t, std::optional<std::int64_t>>> ranked;
  for (const Member& member : members) {
    ranked.emplace(member.process.clock, member.process.pid, member.process.rank);
  }
  const auto standing = [&](const Member* member) {
    const trace::Process& process = member->process;
    const bool is_helper = process.communication.groups.empty() &&
                           ranked.contains({process.clock, process.parent_pid, process.rank});
    return std::pair(!is_helper, process.time.start);
  };
  std::map<std::int64_t, Member*> leaders;
  for (Member& member : members) {
    if (!member.process.rank) continue;
    Member*& leader = leaders[*member.process.rank];
    if (leader == nullptr || standing(&member) >= standing(leader)) leader = &member;
  }
  for (const auto& [rank, leader] : leaders) leader->leads_rank = true;
}

void set_horizons(std::span<Member> members) {
  trace::Nanos last_event = trace::kAllTime.start;
  for (const Member& member : members) last_event = std::max(last_event, member.process.time.end);
  for (Member& member : members) {
    const trace::Process& process = member.process;
    member.until = process.time.end;
    if (process.state == ProcessState::kRunning) {
      member.until = std::max(member.until, process.read_at.value_or(0));
    } else if (process.state == ProcessState::kDied && member.failure) {
      member.until = std::max(member.until, member.failure->time);
    } else if (process.state == ProcessState::kUnknown && process.read_at) {
      member.until = last_event;
    }
  }
}

/// The number of the step in progress, and its start.
std::optional<std::pair<std::int64_t, trace::Nanos>> current_step(const trace::Process& process) {
  if (process.steps.list.empty()) return std::nullopt;
  return std::pair(process.steps.list.back().number + 1, process.steps.list.back().time.end);
}

void add_processes(std::span<const Member> members, Tables& tables) {
  Table processes{"processes",
                  {"pid", "rank", "state", "name", "host", "leads_rank", "step", "step_ns",
                   "silent_ns", "exit_status", "exception", "paused"}};
  Table threads{"threads", {"process", "tid", "name"}};
  Table frames{"frames", {"thread", "name", "category", "file", "line", "duration_ns"}};
  for (const Member& member : members) {
    const trace::Process& process = member.process;
    for (const Thread& thread : member.threads) {
      for (const auto& [name, start] : thread.slices) {
        frames.add(threads.rows.size(), name.text, name.category_label(), name.file, name.line,
                   member.since(start));
      }
      threads.add(processes.rows.size(), thread.tid, thread.name);
    }
    const auto step = current_step(process);
    const std::optional<trace::Ending>& failure = member.failure;
    const trace::Nanos silence = process.read_at.value_or(0) - process.time.end;
    processes.add(process.pid, process.rank, label_of(process.state), process.name, process.host,
                  member.leads_rank, step ? to_cell(step->first) : Cell{},
                  step ? to_cell(member.since(step->second)) : Cell{},
                  process.read_at ? to_cell(std::max<trace::Nanos>(0, silence)) : Cell{},
                  failure ? to_cell(failure->status) : Cell{},
                  text_or_null(failure ? failure->exception : ""), is_paused(process));
  }
  tables.insert(tables.end(), {processes, threads, frames});
}

void add_waits(std::span<const Member> members, Tables& tables) {
  Table waits{"waits", {"group", "backend"}};
  Table waiters{"waiters",
                {"wait", "process", "kind", "sequence", "bytes", "peer", "failed", "duration_ns"}};
  Table absent{"absent", {"wait", "rank", "is_seen"}};
  for (const Wait& wait : find_waits(members)) {
    const std::size_t position = waits.rows.size();
    waits.add(wait.group->name, wait.group->backend);
    for (const auto& [member, call] : wait.waiting) {
      const trace::Nanos start = call->call.start;
      const std::optional<trace::Nanos> end = call->end;
      waiters.add(position, member - members.data(), label_of(call->kind), call->sequence,
                  std::max(call->input_bytes, call->output_bytes), call->peer, call->failed,
                  end ? *end - start : member->since(start));
    }
    for (const std::int64_t rank : wait.missing) absent.add(position, rank, true);
    for (const std::int64_t rank : wait.unseen) absent.add(position, rank, false);
  }
  tables.insert(tables.end(), {waits, waiters, absent});
}

}  // namespace

Tables status(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  Job job = trace::fold_parts(trace, progress, summarize);
  assign_failures(job.members);
  choose_leaders(job.members);
  set_horizons(job.members);

  Tables tables{losses_table(job.losses), {"first_failure", {"process", "certain"}}};
  if (const auto first = find_first_failure(job.members)) {
    tables.back().add(first->member - job.members.data(), first->is_certain);
  }
  add_processes(job.members, tables);
  add_waits(job.members, tables);
  return tables;
}

}  // namespace tracewick::analysis::status
