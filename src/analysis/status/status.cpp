#include "analysis/status/status.hpp"

#include "analysis/overview.hpp"
#include "analysis/status/job_state.hpp"
#include "analysis/status/pace.hpp"
#include "analysis/table_types.hpp"
#include "analysis/unreadable.hpp"
#include "trace/fold.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::status {

namespace {

struct StatusRow {
  Fate fate;
  Number step, step_ns, silent_ns;
  bool paused = false;
  Text message;
  TRACEWICK_FIELDS(fate, step, step_ns, silent_ns, paused, message)
};

struct FrameRow {
  ProcessId process{};
  std::int64_t tid = 0;
  std::string thread;
  std::string name, category, file;
  std::uint32_t line = 0;
  Nanos duration_ns = 0;
  bool runs_model = false;
  Number running_line;
  bool sampled = false;
  TRACEWICK_FIELDS(process, tid, thread, name, category, file, line, duration_ns, runs_model,
                   running_line, sampled)
};

/// What a process has done since its recording began. The median and the bytes can fall.
struct ProgressRow {
  Owner owner;
  std::int64_t steps = 0;
  Nanos steps_ns = 0;
  Number median_step_ns;
  Nanos split_ns = 0;  ///< What the parts sum to.
  TimeParts parts;
  Nanos idle_ns = 0;
  Number gpu_busy_ns, resident_bytes, allocated_bytes;
  TRACEWICK_FIELDS(owner, steps, steps_ns, median_step_ns, split_ns, parts, idle_ns, gpu_busy_ns,
                   resident_bytes, allocated_bytes)
};

struct GroupProgressRow {
  Owner owner;
  Text group, group_ranks;
  std::int64_t calls = 0;
  Nanos blocked_ns = 0;
  TRACEWICK_FIELDS(owner, group, group_ranks, calls, blocked_ns)
};

struct Present {
  std::vector<Member> members;
  std::vector<Pace> paces;
  std::vector<ProgressRow> progress;
  std::vector<GroupProgressRow> groups;
  trace::Losses losses;
  std::vector<UnreadableRow> unreadable;
  TRACEWICK_FIELDS(members, paces, progress, groups, losses, unreadable)
};

void add_progress(const trace::Process& process, Present& present) {
  const bool lacks_gpu = present.losses.count("gpu_sampled") != 0;
  const trace::History& history = process.history;
  if (history.split.time == 0 && history.steps == 0) return;
  present.progress.push_back({.owner = trace::owner_of(process),
                              .steps = history.steps,
                              .steps_ns = history.steps_time,
                              .median_step_ns = unless_zero(median_of(history.step_times)),
                              .split_ns = history.split.time,
                              .parts = parts_of(history.split),
                              .idle_ns = history.split.idle,
                              .gpu_busy_ns = unless_zero(lacks_gpu ? 0 : history.gpu_busy),
                              .resident_bytes = unless_zero(history.resident_bytes),
                              .allocated_bytes = unless_zero(history.allocated_bytes)});
  for (const auto& [position, calls, blocked] : history.groups) {
    GroupProgressRow& row = present.groups.emplace_back(
        GroupProgressRow{.owner = trace::owner_of(process), .calls = calls, .blocked_ns = blocked});
    if (!position) continue;
    const trace::Group& group = process.communication.groups[*position];
    row.group = group.name;
    row.group_ranks = trace::ranks::rank_list(group.ranks);
  }
}

Present present_in(const trace::Part& part) {
  Present present{.losses = part.losses};
  for (const trace::Process& process : part.processes) {
    Member& member = present.members.emplace_back(part, process);
    present.paces.push_back(pace_of(process));
    add_progress(process, present);
    const trace::Track* const loop = process.loop_thread();
    for (const trace::Track& track : process.tracks) {
      if (track.kind != trace::TrackKind::kThread) continue;
      part.for_each_slice(track, [&](const trace::Slice& slice) {
        if (slice.has(trace::flag::kOpen))
          member.add_open_slice(track, {part.names[slice.name], slice.start}, &track == loop);
      });
    }
    member.add_sampled_stacks(process);
  }
  return present;
}

}  // namespace

Tables status(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  auto [members, paces, progress_rows, groups, losses, unreadable] = trace::fold_sources(
      trace, progress, [&](const trace::PartSource& source, unsigned threads, auto number) {
        try {
          return present_in(*trace::open_part(source, threads, progress, number));
        } catch (const trace::FileError& error) {
          return Present{.unreadable = {unreadable_row(source.path, error)}};
        }
      });
  if (!unreadable.empty() && unreadable.size() == trace.size())
    refuse_unreadable(unreadable.front());
  for (UnreadableRow& row : unreadable) row.file = trace::valid_utf8(row.file);
  relate(members);
  std::vector<StatusRow> processes;
  std::vector<FrameRow> frames;
  for (const Member& member : members) {
    StatusRow& row =
        processes.emplace_back(StatusRow{.fate = fate_of(member), .paused = member.paused});
    if (member.failure) row.message = text_or_null(member.failure->message);
    if (member.read_at) row.silent_ns = std::max<Nanos>(0, *member.read_at - member.time.end);
    if (member.last_step) {
      row.step = member.last_step->number + 1;
      row.step_ns = member.since(member.last_step->host.end);
    }
    for (const Thread& thread : member.threads) {
      const OpenSlice* const on_line =
          &thread == member.threads.data() ? thread.innermost_own_call() : nullptr;
      for (const OpenSlice& slice : thread.slices) {
        const auto& [name, start] = slice;
        frames.push_back({.process = member.owner.process,
                          .tid = thread.tid,
                          .thread = thread.name,
                          .name = name.text,
                          .category = std::string(name.category_label()),
                          .file = name.file,
                          .line = name.line,
                          .duration_ns = member.since(start),
                          .runs_model = runs_model(name),
                          .running_line = &slice == on_line ? row.fate.running_line : Number(),
                          .sampled = thread.is_sampled});
      }
    }
  }
  Tables tables{losses_table(losses),
                {"unreadable", std::move(unreadable)},
                {"processes", std::move(processes)},
                {"frames", std::move(frames)},
                pace_table(members, paces),
                {"progress", std::move(progress_rows)},
                {"group_progress", std::move(groups)}};
  add_job_state(members, tables);
  return tables;
}

}  // namespace tracewick::analysis::status
