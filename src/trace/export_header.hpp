#pragma once

// The keys of what a Chrome export holds beside its events, for both its writer and its reader.
// They are a stored format (src/writers/README.md), so they are spelled out and not taken from
// fields.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::trace {

/// A track with the ids that its events carry.
struct ExportedTrack {
  Track track;
  std::int64_t event_pid = 0;
  std::int64_t event_tid = 0;
};

struct ExportedProcess {
  Process process;  ///< Without its tracks and collectives.
  std::int64_t event_pid = 0;
  std::vector<ExportedTrack> tracks;
};

struct ExportedCollective {
  std::int64_t process = -1;  ///< A position in the header's list.
  Collective call;
};

struct ExportedHistory {
  std::int64_t process = -1;  ///< A position in the header's list.
  History history;
  std::vector<Interval> blocked;
};

/// One name's totals over the events that were overwritten.
struct ExportedTotals {
  static constexpr std::string_view kOfHost = "host";
  static constexpr std::string_view kOfSteps = "steps";
  static constexpr std::string_view kOfDevice = "device";
  /// These two mark an `Estimate`, and its self time in steps.
  static constexpr std::string_view kOfSamples = "samples";
  static constexpr std::string_view kOfSampledSteps = "sampled steps";

  std::int64_t process = -1;  ///< A position in the header's list.
  Name name;
  std::string of;
  std::int64_t calls = 0;
  Nanos total = 0;
  std::int64_t own = 0;  ///< The self time; on a device, a kernel's longest time or a copy's bytes.
  Nanos total_cost = 0;
  Nanos self_cost = 0;
};

/// A time that is written as null when it is `kAllTime.start`.
template <typename Time>
struct OpenStart {
  Time& time;
};
template <typename Time>
OpenStart(Time&) -> OpenStart<Time>;

template <typename Value, typename Type>
concept MaybeConst = std::is_same_v<std::remove_const_t<Value>, Type>;

// Each overload calls `key(name, field)` for every key of the value's JSON object.

void list_keys(MaybeConst<Interval> auto& value, const auto& key) {
  key("start_ns", value.start);
  key("end_ns", value.end);
}

void list_keys(MaybeConst<TimedSpan> auto& value, const auto& key) {
  key("name", value.name);
  key("tid", value.tid);
  list_keys(value.time, key);
  key("open", value.open);
}

void list_keys(MaybeConst<GraphBreak> auto& value, const auto& key) {
  key("reason", value.reason);
  key("file", value.file);
  key("line", value.line);
}

void list_keys(MaybeConst<Compilation> auto& value, const auto& key) {
  key("id", value.id);
  key("function", value.function);
  key("file", value.file);
  key("line", value.line);
  key("shape", value.shape);
  key("symbolic", value.symbolic);
  key("cache", value.cache);
  key("saved_ns", value.saved);
  key("recompile_reason", value.recompile_reason);
  key("failure", value.failure);
  key("hit_recompile_limit", value.hit_recompile_limit);
  key("breaks", value.breaks);
  key("stages", value.stages);
}

void list_keys(MaybeConst<Gap> auto& value, const auto& key) {
  list_keys(value.time, key);
  key("paused", value.paused);
  key("lacks_calls", value.lacks_calls);
  key("lacks_gpu", value.lacks_gpu);
}

void list_keys(MaybeConst<Snapshot> auto& value, const auto& key) {
  list_keys(value.time, key);
  key("reason", value.reason);
}

void list_keys(MaybeConst<Group> auto& value, const auto& key) {
  key("name", value.name);
  key("generation", value.generation);
  key("backend", value.backend);
  key("ranks", value.ranks);
}

void list_keys(MaybeConst<GroupState> auto& value, const auto& key) {
  key("group", value.group);
  key("last_completed", value.last_completed);
  key("caller", value.caller);
}

void list_keys(MaybeConst<EventCosts> auto& value, const auto& key) {
  key("call_ns", value.call_ns);
  key("operator_ns", value.operator_ns);
  key("cheap_calls", value.cheap_calls);
}

void list_keys(MaybeConst<Steps> auto& value, const auto& key) {
  key("source", value.source);
  key("tid", value.tid);
  key("trains", value.trains);
  key("change_threads", value.change_threads);
  key("list", value.list);
}

void list_keys(MaybeConst<Ending> auto& value, const auto& key) {
  key("pid", value.pid);
  key("time_ns", value.time);
  key("status", value.status);
  key("exception", value.exception);
  key("sent_by_parent", value.sent_by_parent);
  key("was_caught", value.was_caught);
  key("command", value.command);
  key("was_oom_killed", value.was_oom_killed);
  key("requested_bytes", value.requested_bytes);
  key("unused_bytes", value.unused_bytes);
}

void list_keys(MaybeConst<Name> auto& value, const auto& key) {
  key("category", value.category);
  key("name", value.text);
  key("file", value.file);
  key("line", value.line);
}

void list_keys(MaybeConst<EarlierCall> auto& value, const auto& key) {
  list_keys(value.name, key);
  key("start_ns", value.start);
}

void list_keys(MaybeConst<UnfinishedWork> auto& value, const auto& key) {
  key("category", value.name.category);
  key("name", value.name.text);
  key("device", value.device);
  key("stream", value.stream);
  key("tid", value.tid);
  key("launched_ns", value.launched);
  key("start_ns", value.start);
  key("operator", value.operator_name);
  key("function", value.function);
}

void list_keys(MaybeConst<DeviceStall> auto& value, const auto& key) {
  key("seen_ns", value.seen);
  key("work", value.work);
}

void list_keys(MaybeConst<ExportedTrack> auto& value, const auto& key) {
  key("kind", value.track.kind);
  key("tid", value.track.tid);
  key("device", value.track.device);
  key("name", value.track.name);
  OpenStart complete_from{value.track.complete_from};
  key("complete_from_ns", complete_from);
  key("kept", value.track.kept);
  key("begun_earlier", value.track.begun_earlier);
  key("event_pid", value.event_pid);
  key("event_tid", value.event_tid);
}

void list_keys(MaybeConst<ExportedProcess> auto& value, const auto& key) {
  auto& process = value.process;
  key("pid", process.pid);
  key("event_pid", value.event_pid);
  key("parent_pid", process.parent_pid);
  key("rank", process.rank);
  key("name", process.name);
  key("host", process.host);
  key("clock", process.clock);
  key("state", process.state);
  list_keys(process.time, key);
  key("costs", process.costs);
  key("steps", process.steps);
  key("tracks", value.tracks);
  key("groups", process.communication.groups);
  OpenStart calls_from{process.communication.complete_from};
  key("collectives_from_ns", calls_from);
  key("is_dump", process.communication.is_dump);
  key("group_states", process.communication.states);
  key("imports", process.preparation.imports);
  key("phases", process.preparation.phases);
  key("compilations", process.preparation.compilations);
  key("gaps", process.omissions.gaps);
  key("snapshots", process.omissions.snapshots);
  key("endings", process.endings);
  key("gpu_stall", process.stall);
  key("gpu_name", process.gpu_name);
  key("worker_tid", process.serving.worker_tid);
  key("overwritten_requests", process.serving.overwritten_requests);
  key("overwritten_engine_steps", process.serving.overwritten_steps);
}

void list_keys(MaybeConst<ExportedCollective> auto& value, const auto& key) {
  key("process", value.process);
  key("group", value.call.group);
  key("kind", value.call.kind);
  key("sequence", value.call.sequence);
  key("input_bytes", value.call.input_bytes);
  key("output_bytes", value.call.output_bytes);
  key("peer", value.call.peer);
  key("tag", value.call.tag);
  key("tid", value.call.tid);
  key("call_ns", value.call.call.start);
  key("return_ns", value.call.call.end);
  key("start_ns", value.call.start);
  key("end_ns", value.call.end);
  key("on_device", value.call.on_device);
  key("failed", value.call.failed);
  key("completion", value.call.completion);
  key("completed_ns", value.call.completed);
}

void list_keys(MaybeConst<SplitTimes> auto& value, const auto& key) {
  key("duration_ns", value.time);
  key("data_ns", value.data);
  key("operator_ns", value.operators);
  key("sync_ns", value.sync);
  key("collective_ns", value.collectives);
  key("gc_ns", value.gc);
  key("compile_ns", value.compile);
  key("tracing_ns", value.tracing);
  key("idle_ns", value.idle);
}

void list_keys(MaybeConst<GroupTime> auto& value, const auto& key) {
  key("group", value.group);
  key("calls", value.calls);
  key("blocked_ns", value.blocked);
}

void list_keys(MaybeConst<NameCost> auto& value, const auto& key) {
  key("name", value.name);
  key("calls", value.calls);
  key("self_ns", value.self);
  key("total_ns", value.total);
}

void list_keys(MaybeConst<GpuMemory> auto& value, const auto& key) {
  key("device", value.device);
  key("allocated_bytes", value.allocated);
  key("reserved_bytes", value.reserved);
  key("peak_bytes", value.peak);
  key("retries", value.retries);
  key("capacity_bytes", value.capacity);
}

void list_keys(MaybeConst<Stretch> auto& value, const auto& key) {
  key("first_step", value.first_step);
  key("steps", value.steps);
  key("steady_steps", value.steady_steps);
  list_keys(value.time, key);
  key("duration_ns", value.duration);
  key("min_ns", value.shortest);
  key("max_ns", value.longest);
  key("max_step", value.longest_step);
  key("deviation_ns", value.deviation);
  key("typical_ns", value.typical);
  key("split_steps", value.split_steps);
  key("split", value.split);
  key("gpu_busy_ns", value.gpu_busy);
  key("gpu_comm_ns", value.gpu_communication);
  key("resident_bytes", value.resident_bytes);
  key("allocated_bytes", value.allocated_bytes);
  key("limit_bytes", value.memory.limit);
  key("free_bytes", value.memory.free);
  key("with_workers_bytes", value.memory.with_workers);
  key("mapped_bytes", value.memory.mapped);
  key("gpus", value.memory.gpus);
  key("groups", value.groups);
  key("names", value.names);
}

void list_keys(MaybeConst<StepBin> auto& value, const auto& key) {
  list_keys(value.range, key);
  key("steps", value.steps);
}

void list_keys(MaybeConst<Traffic> auto& value, const auto& key) {
  key("group", value.example.group);
  key("kind", value.example.kind);
  key("input_bytes", value.example.input_bytes);
  key("output_bytes", value.example.output_bytes);
  key("calls", value.calls);
  key("timed_calls", value.timed_calls);
  key("total_ns", value.time);
}

void list_keys(MaybeConst<GapTotals> auto& value, const auto& key) {
  key("count", value.count);
  key("total_ns", value.time);
}

void list_keys(MaybeConst<SiteFrame> auto& value, const auto& key) {
  key("name", value.name);
  key("line", value.line);
}

void list_keys(MaybeConst<Site> auto& value, const auto& key) {
  key("frames", value.frames);
  key("callee", value.callee);
  key("other", value.other);
  key("other_tid", value.other_tid);
  key("context", value.context);
  key("within", value.within);
  key("work", value.work);
  key("state", value.state);
  key("call", value.call);
  key("samples", value.samples);
  key("time_ns", value.time);
  key("slow_ns", value.slow);
  key("runs", value.recurrence.runs);
  key("first_run", value.recurrence.first_step);
  key("last_run", value.recurrence.last_step);
  key("least_gap", value.recurrence.least_gap);
}

void list_keys(MaybeConst<RunningLine> auto& value, const auto& key) {
  key("call_start_ns", value.call_start);
  key("since_ns", value.since);
  key("seen_ns", value.seen);
  key("line", value.line);
}

void list_keys(MaybeConst<Samples> auto& value, const auto& key) {
  key("names", value.names);
  key("sites", value.sites);
  key("wall_ns", value.clocks.wall);
  key("cpu_ns", value.clocks.cpu);
  key("runnable_ns", value.clocks.runnable);
  key("throttled_ns", value.clocks.throttled);
  key("stopped_ns", value.clocks.stopped);
  key("other_threads_cpu_ns", value.clocks.other_threads_cpu);
  key("of_steps", value.of_steps);
  key("steps", value.steps);
  key("slow_steps", value.slow_steps);
  key("cores", value.cores);
  key("quota_millicores", value.quota_millicores);
  key("torch_threads", value.torch_threads);
  key("debug_modes", value.debug_modes);
  key("hidden", value.hidden);
  key("shared_growth_bytes", value.shared_growth_bytes);
  key("kernel_ns", value.kernel_ns);
  key("faulted_bytes", value.faulted_bytes);
  key("line", value.line);
}

void list_keys(MaybeConst<Batch> auto& value, const auto& key) {
  key("step", value.step);
  key("sizes", value.sizes);
  key("elements", value.elements);
  key("rows", value.rows);
  key("passes", value.passes);
}

void list_keys(MaybeConst<Held> auto& value, const auto& key) {
  key("bytes", value.bytes);
  key("blocks", value.blocks);
  key("birth_steps", value.birth_steps);
  key("first_step", value.first_step);
  key("last_step", value.last_step);
}

void list_keys(MaybeConst<Holder> auto& value, const auto& key) {
  key("frames", value.frames);
  key("module", value.module);
  key("operator", value.operation);
  key("category", value.category);
  key("phase", value.phase);
  key("is_earlier", value.is_earlier);
  key("at_peak", value.at_peak);
  key("at_end", value.at_end);
  key("swollen_bytes", value.swollen);
  key("swelling_per_step", value.swelling_per_step);
  key("graph_steps", value.graph_steps);
}

void list_keys(MaybeConst<MemoryLevel> auto& value, const auto& key) {
  key("time_ns", value.time);
  key("bytes", value.bytes);
}

void list_keys(MaybeConst<MemoryAccount> auto& value, const auto& key) {
  key("device", value.device);
  key("is_relative", value.is_relative);
  key("sampled_steps", value.sampled_steps);
  key("step_ns", value.step_time);
  key("peak_bytes", value.peak);
  key("peak_ns", value.peak_time);
  key("peak_step", value.peak_step);
  key("peak_phase", value.peak_phase);
  key("reserved_bytes", value.most_reserved);
  key("refused_bytes", value.refused);
  key("unused_bytes", value.unused);
  key("holders", value.holders);
  key("levels", value.levels);
}

void list_keys(MaybeConst<Memory> auto& value, const auto& key) {
  key("names", value.names);
  key("accounts", value.accounts);
}

void list_keys(MaybeConst<ExportedHistory> auto& value, const auto& key) {
  auto& history = value.history;
  key("process", value.process);
  key("stretches", history.stretches);
  key("names", history.names);
  key("steps_were_overwritten", history.steps_were_overwritten);
  key("steps", history.steps);
  key("in_steps", history.in_steps);
  key("step_times", history.step_times);
  key("busy_times", history.busy_times);
  key("slowest_step", history.slowest_step);
  key("slowest_time", history.slowest_time);
  key("slowest_busy_ns", history.slowest_busy);
  key("split", history.split);
  key("traffic", history.traffic);
  key("pauses", history.pauses);
  key("without_operators", history.without_operators);
  key("blocked", value.blocked);
  key("samples", history.samples);
  key("batches", history.batches);
  key("memory", history.memory);
}

void list_keys(MaybeConst<ExportedTotals> auto& value, const auto& key) {
  key("process", value.process);
  list_keys(value.name, key);
  key("of", value.of);
  key("calls", value.calls);
  key("total_ns", value.total);
  key("own", value.own);
  key("total_tracing_ns", value.total_cost);
  key("self_tracing_ns", value.self_cost);
}

}  // namespace tracewick::trace
