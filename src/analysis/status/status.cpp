#include "analysis/status/status.hpp"

#include "analysis/overview.hpp"
#include "analysis/status/job_state.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis::status {

namespace {

struct StatusRow {
  Fate fate;
  Number step, step_ns, silent_ns;
  bool paused = false;
  TRACEWICK_FIELDS(fate, step, step_ns, silent_ns, paused)
};

struct FrameRow {
  ProcessId process{};
  std::int64_t tid = 0;
  std::string thread;
  std::string name, category, file;
  std::uint32_t line = 0;
  Nanos duration_ns = 0;
  bool runs_model = false;
  TRACEWICK_FIELDS(process, tid, thread, name, category, file, line, duration_ns, runs_model)
};

struct Present {
  std::vector<Member> members;
  trace::Losses losses;
  TRACEWICK_FIELDS(members, losses)
};

Present present_in(const trace::Part& part) {
  Present present{.losses = part.losses};
  for (const trace::Process& process : part.processes) {
    Member& member = present.members.emplace_back(part, process);
    const trace::Track* const loop = process.loop_thread();
    for (const trace::Track& track : process.tracks) {
      if (track.kind != trace::TrackKind::kThread) continue;
      part.for_each_slice(track, [&](const trace::Slice& slice) {
        if (slice.has(trace::flag::kOpen))
          member.add_open_slice(track, {part.names[slice.name], slice.start}, &track == loop);
      });
    }
  }
  return present;
}

}  // namespace

Tables status(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  auto [members, losses] = trace::fold_parts(trace, progress, present_in);
  relate(members);
  std::vector<StatusRow> processes;
  std::vector<FrameRow> frames;
  for (const Member& member : members) {
    StatusRow& row =
        processes.emplace_back(StatusRow{.fate = fate_of(member), .paused = member.paused});
    if (member.read_at) row.silent_ns = std::max<Nanos>(0, *member.read_at - member.time.end);
    if (member.last_step) {
      row.step = member.last_step->number + 1;
      row.step_ns = member.since(member.last_step->host.end);
    }
    for (const Thread& thread : member.threads) {
      for (const auto& [name, start] : thread.slices) {
        frames.push_back({.process = member.owner.process,
                          .tid = thread.tid,
                          .thread = thread.name,
                          .name = name.text,
                          .category = std::string(name.category_label()),
                          .file = name.file,
                          .line = name.line,
                          .duration_ns = member.since(start),
                          .runs_model = runs_model(name)});
      }
    }
  }
  Tables tables{
      losses_table(losses), {"processes", std::move(processes)}, {"frames", std::move(frames)}};
  add_job_state(members, tables);
  return tables;
}

}  // namespace tracewick::analysis::status
