#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "readers/imported/collectives.hpp"
#include "readers/imported/draft.hpp"
#include "readers/imported/owners.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::imported {
namespace {

using trace::Interval;
using trace::Nanos;
using trace::StepMark;

class ImportedPart final : public trace::Part {
 public:
  void scan(const trace::Track& track, const trace::BatchSink& sink) const override {
    trace::SliceBatch batch;
    rows->scan(raw_tracks_of_track[track.id], [&, base = base_time](std::span<const Row> sorted) {
      batch.resize(sorted.size());
      for (std::size_t at = 0; at < sorted.size(); ++at) {
        const Row& row = sorted[at];
        batch.set(at, {row.start + base, row.end + base, row.name, row.detail, row.link,
                       static_cast<std::uint8_t>(row.flags)});
      }
      sink(batch);
    });
  }

  std::unique_ptr<RowStore> rows;
  std::vector<std::vector<RawTrackId>> raw_tracks_of_track;
  Nanos base_time = 0;
};

Interval shifted(Interval time, Nanos by) { return {time.start + by, time.end + by}; }

/// An optimiser that wraps another steps inside the wrapper's step.
std::vector<StepMark> outermost(std::vector<StepMark> marks) {
  std::ranges::sort(marks, {}, [](const StepMark& mark) {
    return std::tuple(mark.source, mark.tid, mark.time.start, -mark.time.end, mark.series,
                      mark.number);
  });
  std::vector<StepMark> kept;
  for (const StepMark& mark : marks) {
    const bool nested = !kept.empty() && kept.back().source == mark.source &&
                        kept.back().tid == mark.tid && mark.time.end <= kept.back().time.end;
    if (!nested) kept.push_back(mark);
  }
  return kept;
}

/// Numbers the marks of an engine's annotations, and returns the steps that their names describe.
std::vector<trace::EngineStep> number_engine_steps(std::vector<StepMark>& marks,
                                                   const trace::Names& names) {
  std::ranges::stable_sort(marks, {}, [](const StepMark& mark) { return mark.time.end; });
  std::vector<trace::EngineStep> steps;
  for (StepMark& mark : marks) {
    if (mark.source != trace::StepSource::kEngine) continue;
    const std::string& text = names[static_cast<trace::NameId>(mark.series)].text;
    trace::EngineStep step = trace::annotated_engine_step(text).value_or(trace::EngineStep{});
    step.number = mark.number = std::ssize(steps);
    step.time = mark.time;
    steps.push_back(step);
  }
  return steps;
}

std::string track_name(Draft& draft, const RawTrackKey& key, trace::TrackKind kind) {
  if (!key.title.empty()) return key.title;
  PidNotes& notes = draft.pids[key.pid];
  std::string name = notes.thread_names[key.tid];
  name.erase(name.find_last_not_of(' ') + 1);
  if (!name.empty() || kind == trace::TrackKind::kThread) return name;
  return kind == trace::TrackKind::kLoose ? "profiler overhead"
                                          : "stream " + std::to_string(key.tid);
}

trace::Process make_process(Draft& draft, const std::vector<Owner>& owners,
                            const std::vector<RawTrackId>& raw_tracks, ImportedPart& part) {
  const Owner& first = owners[raw_tracks.front()];
  const PidNotes& notes = draft.pids[first.pid];
  trace::Process process{.pid = first.pid,
                         .rank = first.rank,
                         .name = trace::valid_utf8(notes.name),
                         .host = trace::valid_utf8(notes.host.empty() ? draft.host : notes.host),
                         .time = kNoTime,
                         .gpu_name = trace::valid_utf8(draft.gpu_name)};
  using TrackKey = std::tuple<trace::TrackKind, std::int64_t, std::int64_t, std::string>;
  std::map<TrackKey, std::vector<RawTrackId>> tracks;
  std::vector<StepMark> marks;
  for (const RawTrackId id : raw_tracks) {
    const RawTrack& raw_track = draft.raw_tracks[id];
    tracks[{owners[id].kind, owners[id].device, raw_track.key.tid, raw_track.key.title}].push_back(
        id);
    widen(process.time, shifted(raw_track.time, draft.base_time));
    if (owners[id].kind != trace::TrackKind::kThread) continue;
    for (const StepMark& mark : raw_track.step_marks) {
      marks.emplace_back(mark).time = shifted(mark.time, draft.base_time);
    }
  }
  for (auto& [key, members] : tracks) {
    const Owner& owner = owners[members.front()];
    const RawTrackKey& raw_track = draft.raw_tracks[members.front()].key;
    process.tracks.push_back({.id = static_cast<std::uint32_t>(part.raw_tracks_of_track.size()),
                              .kind = owner.kind,
                              .tid = raw_track.tid,
                              .device = owner.device,
                              .name = trace::valid_utf8(track_name(draft, raw_track, owner.kind))});
    for (const RawTrackId id : members)
      process.tracks.back().known_size += draft.raw_tracks[id].slices;
    part.raw_tracks_of_track.push_back(std::move(members));
  }
  marks = outermost(std::move(marks));
  process.serving.steps = number_engine_steps(marks, draft.names);
  process.serving.mend();
  process.steps = trace::find_steps(std::move(marks), process.time.start);
  return process;
}

/// Adds the processes that the file describes in full. Their raw tracks are marked as empty, so
/// that owners are inferred only for the rest.
void add_stated_processes(Draft& draft, ImportedPart& part) {
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<RawTrackId>> raw_tracks_at;
  for (RawTrackId id = 0; id < draft.raw_tracks.size(); ++id) {
    const RawTrack& raw_track = draft.raw_tracks[id];
    if (raw_track.slices != 0) raw_tracks_at[{raw_track.key.pid, raw_track.key.tid}].push_back(id);
  }
  for (auto& [process, addresses] : draft.stated) {
    for (std::size_t at = 0; at < addresses.size(); ++at) {
      process.tracks[at].id = static_cast<std::uint32_t>(part.raw_tracks_of_track.size());
      for (const RawTrackId id :
           part.raw_tracks_of_track.emplace_back(std::exchange(raw_tracks_at[addresses[at]], {}))) {
        widen(process.time, shifted(draft.raw_tracks[id].time, draft.base_time));
        draft.raw_tracks[id].slices = 0;
      }
    }
    std::ranges::stable_sort(process.communication.collectives, {},
                             [](const trace::Collective& one) { return one.call.start; });
    process.serving.mend();
    part.processes.push_back(std::move(process));
  }
}

void find_holders(Draft& draft, const ImportedPart& part, trace::Process& process) {
  std::vector<memory::ProfiledChange> changes;
  for (const trace::Track& track : process.tracks) {
    for (const RawTrackId id : part.raw_tracks_of_track[track.id]) {
      for (memory::ProfiledChange& change : std::exchange(draft.raw_tracks[id].allocations, {})) {
        change.time += draft.base_time;
        change.track = track.id;
        changes.push_back(change);
      }
    }
  }
  if (!changes.empty())
    process.history.memory = memory::holders_of(part, process, std::move(changes));
}

/// Each time and the base were checked separately. This checks their sum.
void require_times_in_range(const Draft& draft) {
  for (const RawTrack& raw_track : draft.raw_tracks) {
    if (raw_track.slices == 0 || draft.base_time == 0) continue;
    const Interval time = shifted(raw_track.time, draft.base_time);
    if (time.start < -json::kMaxTime || time.end > json::kMaxTime) {
      throw json::BadInput("baseTimeNanoseconds moves events more than 126 years from zero",
                           "Correct or remove it");
    }
  }
}

}  // namespace

std::unique_ptr<trace::Part> finish(Draft draft) {
  require_times_in_range(draft);
  draft.rows->seal();
  auto part = std::make_unique<ImportedPart>();
  add_stated_processes(draft, *part);
  const std::size_t stated = part->processes.size();
  const std::vector<Owner> owners = find_owners(draft);
  std::map<std::pair<std::optional<std::int64_t>, std::int64_t>, std::vector<RawTrackId>> processes;
  for (RawTrackId id = 0; id < draft.raw_tracks.size(); ++id) {
    if (draft.raw_tracks[id].slices != 0)
      processes[{owners[id].rank, owners[id].pid}].push_back(id);
  }
  for (const auto& [key, raw_tracks] : processes) {
    part->processes.push_back(make_process(draft, owners, raw_tracks, *part));
  }
  part->rows = std::move(draft.rows);
  for (const trace::Process& process : part->processes) {
    // A stream is scanned once, but each analysis scans the threads, so those are merged now.
    for (const trace::Track& track : process.tracks) {
      if (track.kind == trace::TrackKind::kThread)
        part->rows->join(part->raw_tracks_of_track[track.id]);
    }
  }
  part->base_time = draft.base_time;
  part->names = std::move(draft.names);
  part->details = std::move(draft.details);
  part->losses = std::move(draft.losses);
  find_collectives(*part, std::span(part->processes).subspan(stated), draft.groups);
  for (trace::Process& process : part->processes) find_holders(draft, *part, process);
  return part;
}

}  // namespace tracewick::readers::imported
