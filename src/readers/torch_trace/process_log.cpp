#include "readers/torch_trace/process_log.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace tracewick::readers::torch_trace {
namespace {

using json::Value;
using trace::CacheResult;
using trace::Compilation;
using trace::Nanos;

constexpr std::string_view kResumed = "torch_dynamo_resume_in_";

/// The compile id as torch prints it, without the attempt: a restart is the same compilation.
std::string compile_id_of(const Value& fields) {
  std::string id;
  const auto append = [&](std::string_view key, const char* mark) {
    const std::optional<std::int64_t> number = fields.integer(key);
    if (number) id.append(id.empty() ? mark : "/").append(std::to_string(*number));
  };
  append("compiled_autograd_id", "!");
  append("frame_id", "");
  append("frame_compile_id", "");
  return id;
}

std::string string_at(const Value& object, std::string_view key) {
  return json::is_string(object.raw(key)) ? object.text(key) : "";
}

/// Rounds to the microsecond, which is all the precision that a double has for a date.
std::optional<Nanos> time_at(const Value& object, std::string_view key, double micros_each) {
  const double micros = json::to_double(object.raw(key)).value_or(-1) * micros_each;
  if (micros >= 0 && micros < static_cast<double>(json::kMaxTime) / 1e3)
    return std::llround(micros) * 1000;
  return std::nullopt;
}

std::string file_and_function(const Compilation& compilation) {
  std::string_view name = compilation.function;
  if (name.starts_with(kResumed)) {
    name.remove_prefix(kResumed.size());
    name = name.substr(0, name.rfind("_at_"));
  }
  return compilation.file + ":" + std::string(name);
}

}  // namespace

void ProcessLog::add(const Record& record) {
  advance_clock(record.time_of_day);
  const std::string id = compile_id_of(record.fields);
  for (const auto& [kind, raw] : record.fields.children()) {
    if (kind == "chromium_event") return add_event(id);
    if (kind == "artifact") return add_artifact(id, Value(raw).text("name"));
    if (kind == "str") return add_file(Value(raw));
    if (id.empty() && (kind == "aot_inference_graph" || kind == "aot_forward_graph")) {
      return add_standalone_graph(record.fields["stack"]);
    }
    if (id.empty()) continue;
    if (kind == "dynamo_start") return add_start(id, Value(raw));
    if (kind == "dynamo_cpp_guards_str") {
      const std::size_t at = find(id);
      notes_[at].guards.emplace(log_.payload());
      return choose_recompile_reason(at);
    }
    if (kind == "compilation_metrics" || kind == "bwd_compilation_metrics") {
      return add_metrics(find(id), Value(raw), kind.starts_with("bwd"));
    }
    if (kind == "describe_tensor" || kind == "describe_source" || kind == "dynamo_output_graph") {
      return add_input(find(id), kind, Value(raw));
    }
  }
  if (!id.empty() && latest_.contains(id)) find(id);
}

void ProcessLog::add_file(const Value& entry) {
  if (entry.children().size() != 2) return losses_.add("damaged_events");
  files_[json::to_integer(entry.children()[1].second).value_or(-1)] =
      json::to_text(entry.children()[0].second);
}

void ProcessLog::add_input(std::size_t at, std::string_view kind, const Value& description) {
  if (notes_[at].reported) return;
  Inputs& inputs = notes_[at].inputs;
  if (kind == "describe_tensor") return inputs.add_tensor(description);
  if (kind == "describe_source") return inputs.add_source(description, compilations_[at]);
  inputs.add_graph(description["sizes"], log_.payload(), compilations_[at]);
}

void ProcessLog::advance_clock(Nanos time_of_day) {
  constexpr Nanos kDay = Nanos{86'400} * 1'000'000'000;
  const Nanos passed = (time_of_day - time_of_day_.value_or(time_of_day) + (3 * kDay)) % kDay;
  if (passed > kDay / 2) return;  // Threads write a little out of order.
  elapsed_ = std::min(elapsed_ + passed, trace::kYear);
  time_of_day_ = time_of_day;
}

std::size_t ProcessLog::create(const std::string& id) {
  Compilation fresh{.id = id};
  // Dynamo gives up on a frame over its recompile limit before logging its name, so take the name
  // from the frame's first compilation.
  const std::size_t slash = id.rfind('/');
  const auto first =
      slash == std::string::npos ? latest_.end() : latest_.find(id.substr(0, slash) + "/0");
  if (first != latest_.end() && first->first != id) {
    const Compilation& earlier = compilations_[first->second];
    fresh = {.id = id, .function = earlier.function, .file = earlier.file, .line = earlier.line};
  }
  compilations_.push_back(std::move(fresh));
  notes_.push_back({.written = {elapsed_, elapsed_}});
  return latest_[id] = compilations_.size() - 1;
}

std::size_t ProcessLog::find(const std::string& id) {
  const auto known = latest_.find(id);
  if (known == latest_.end()) return create(id);
  notes_[known->second].written.end = elapsed_;
  return known->second;
}

/// Like `find`, for a record that can begin a compilation. Their order differs between releases.
std::size_t ProcessLog::open(const std::string& id) {
  const auto known = latest_.find(id);
  return known != latest_.end() && notes_[known->second].reported ? create(id) : find(id);
}

std::size_t ProcessLog::owner_of_event(const std::string& id, std::string_view name) {
  if (!id.empty()) return name == "dynamo" ? open(id) : find(id);
  std::optional<std::size_t> at = stages_.running();
  if (!at) {
    // A standalone compile has no stage around it: a few short ones lead up to its main one.
    const bool goes_on =
        !compilations_.empty() && compilations_.back().id.empty() && !notes_.back().has_backend;
    at = goes_on ? compilations_.size() - 1 : create("");
    compilations_[*at].function = "standalone compile";
  }
  if (name == "inductor_compile" || name == "create_aot_dispatcher_function" ||
      name.starts_with("AOTAutogradCache.inductor_load")) {
    notes_[*at].has_backend = true;
  }
  return *at;
}

void ProcessLog::name_after(const Value& frame, Compilation& compilation) const {
  const auto file = files_.find(frame.integer("filename").value_or(-1));
  compilation.file = file != files_.end() ? file->second : string_at(frame, "filename");
  compilation.function = frame.text("name");
  compilation.line = static_cast<std::uint32_t>(frame.integer("line").value_or(0));
}

/// A record without an id has a stack instead. The last frame before Inductor's is the caller.
void ProcessLog::add_standalone_graph(const Value& stack) {
  const std::optional<std::size_t> at = stages_.running();
  if (!at || !compilations_[*at].id.empty()) return;
  Compilation& compilation = compilations_[*at];
  for (const Value::Child& frame : stack.children()) {
    Compilation caller;
    name_after(Value(frame.second), caller);
    if (caller.file.find("/torch/_inductor/") != std::string::npos) break;
    compilation.file = std::move(caller.file);
    compilation.line = caller.line;
  }
  notes_[*at].inputs.add_annotated(log_.payload(), compilation);
}

void ProcessLog::add_start(const std::string& id, const Value& start) {
  std::size_t at = open(id);
  if (notes_[at].started) at = create(id);
  notes_[at].started = true;
  const Value stack = start["stack"];
  if (stack.children().empty()) return;
  Compilation& compilation = compilations_[at];
  name_after(Value(stack.children().back().second), compilation);
  // Before torch 2.4 the stack ends in Dynamo's own wrapper.
  if (compilation.file.ends_with("_dynamo/eval_frame.py")) {
    compilation.function.clear();
    compilation.file.clear();
    compilation.line = 0;
  }
}

void ProcessLog::add_event(const std::string& context) {
  const std::optional<Value> event = log_.payload_object();
  if (!event) return;
  const std::optional<Nanos> time = json::microseconds_to_nanos(event->raw("ts"));
  if (!time || *time < 0) return losses_.add("damaged_events");
  const std::string phase = event->text("ph");
  std::string name = event->text("name");
  if (phase == "E") {
    set_clock(*time);
    if (!stages_.end(name, context, *time)) losses_.add("unmatched_ends");
    return;
  }
  const Value arguments = (*event)["args"];
  // Autotuning and graph capture at run time have no context, but name their compilation.
  std::string id = context.empty() ? string_at(arguments, "compile_id") : context;
  if (id == "None") id.clear();
  if (phase == "B") {
    set_clock(*time);
    const std::size_t at = owner_of_event(id, name);
    has_events_ = notes_[at].timed = true;
    stages_.begin(at, std::move(name), context, *time);
  } else if (name.ends_with("_cache_hit") || name.ends_with("_cache_miss")) {
    // A standalone compile announces a hit when its loading has ended.
    const bool concludes =
        id.empty() && name.ends_with("_hit") && !stages_.running() && latest_.contains(id);
    add_cache_result(concludes ? find(id) : owner_of_event(id, name), name, arguments);
  }
}

void ProcessLog::add_artifact(const std::string& id, const std::string& name) {
  if (id.empty()) return;
  if (name == "recompile_reasons") {
    const std::size_t at = open(id);
    notes_[at].failed_guards = failed_guards_in(log_.payload());
    choose_recompile_reason(at);
  } else if (name == "dynamo_graph_break_reason") {
    trace::GraphBreak found = graph_break_in(log_.payload());
    std::vector<trace::GraphBreak>& breaks = compilations_[find(id)].breaks;
    // Some breaks are announced without a place first, and a restart can meet one again.
    if (!breaks.empty() && (breaks.back().file.empty() || (breaks.back().file == found.file &&
                                                           breaks.back().line == found.line))) {
      breaks.pop_back();
    }
    breaks.push_back(std::move(found));
  } else if (!has_events_ && (name == "fx_graph_cache_hit" || name == "fx_graph_cache_miss")) {
    const std::size_t at = find(id);
    add_cache_result(at, name, Value(log_.payload()));
  }
}

/// Takes the failed guard of the most similar cached graph, and on a tie that of the oldest.
/// Without guards to compare, it keeps torch's order, which puts the most recently used graph
/// first.
void ProcessLog::choose_recompile_reason(std::size_t at) {
  const std::optional<Guards>& own = notes_[at].guards;
  const auto nearness = [&](const FailedGuard& failed) {
    const auto graph = latest_.find(failed.graph);
    const bool is_known = graph != latest_.end();
    const std::optional<Guards>& cached = is_known ? notes_[graph->second].guards : own;
    if (!is_known || !cached) return std::tuple<std::size_t, std::size_t>(1, notes_.size());
    return std::tuple(cached->distance(own ? &*own : nullptr, failed.text),
                      own ? graph->second : notes_.size());
  };
  const std::vector<FailedGuard>& all = notes_[at].failed_guards;
  if (!all.empty()) compilations_[at].recompile_reason = std::ranges::min(all, {}, nearness).text;
}

/// AOTAutograd's cache is checked before Inductor's, and its saved time includes Inductor's.
void ProcessLog::add_cache_result(std::size_t at, std::string_view name, const Value& details) {
  const bool is_inductor = name.starts_with("fx_graph_");
  if (!is_inductor && !name.starts_with("autograd_")) return;
  Compilation& compilation = compilations_[at];
  Notes& notes = notes_[at];
  if (notes.reported) return;  // A lazy backward's look-up says nothing about its forward.
  const bool hit = name.ends_with("_hit");
  if (is_inductor && !hit) notes.inductor_missed = true;
  compilation.cache = hit && !notes.inductor_missed ? CacheResult::kHit : CacheResult::kMiss;
  if (!hit) return;
  Nanos saved = time_at(details, "time_saved_ns", 1e-3)
                    .value_or(time_at(details, "time_saved_ms", 1e3).value_or(0));
  if (is_inductor) {
    saved = notes.saved_by_inductor = std::min(json::kMaxTime, notes.saved_by_inductor + saved);
  }
  compilation.saved = std::max(compilation.saved, saved);
}

void ProcessLog::add_metrics(std::size_t at, const Value& metrics, bool is_backward) {
  Compilation& compilation = compilations_[at];
  if (std::string function = string_at(metrics, "co_name"); !function.empty()) {
    compilation.function = std::move(function);
    compilation.file = string_at(metrics, "co_filename");
    compilation.line = static_cast<std::uint32_t>(metrics.integer("co_firstlineno").value_or(0));
    locate_break(compilation);
  }
  if (const std::string type = string_at(metrics, "fail_type"); !type.empty()) {
    add_exception(type, string_at(metrics, "fail_reason"), compilation);
  }
  if (!compilation.recompile_reason) {
    notes_[at].failed_guards = failed_guards_in(string_at(metrics, "recompile_reason"));
    choose_recompile_reason(at);
  }
  // Before torch 2.6, which added this field, a graph break left only the reason of its restart.
  if (metrics.raw("start_time_us").empty() && compilation.breaks.empty()) {
    const Value reasons = metrics["restart_reasons"];
    for (const Value::Child& reason : reasons.children()) {
      compilation.breaks.push_back(graph_break_in(json::to_text(reason.second)));
      unlocated_breaks_[file_and_function(compilation)] = at;
    }
  }
  if (!has_events_ || !notes_[at].timed) add_untimed(at, metrics, is_backward);
  stages_.bound(at, now());
  notes_[at].reported = true;
  notes_[at].inputs = {};
}

void ProcessLog::add_untimed(std::size_t at, const Value& metrics, bool is_backward) {
  std::optional<Nanos> length = time_at(metrics, "duration_us", 1);
  for (const char* const key :
       {"entire_frame_compile_time_s", "inductor_compile_time_s", "dynamo_time_before_restart_s"}) {
    if (!length) length = time_at(metrics, key, 1e6);
  }
  if (length > trace::kYear) {
    length.reset();
    losses_.add("bad_durations");
  }
  if (!length) length = is_backward ? 0 : notes_[at].written.length();
  const Nanos start = time_at(metrics, "start_time", 1e6).value_or(now() - *length);
  stages_.add(at, is_backward ? "entire_backward_compile" : "dynamo", {start, start + *length});
  notes_[at].timed = true;
  set_clock(std::min(json::kMaxTime, start + *length));
}

/// The code after a graph break is compiled as a function that starts on the line of the break.
void ProcessLog::locate_break(const Compilation& resumed) {
  if (!resumed.function.starts_with(kResumed)) return;
  const auto broken = unlocated_breaks_.extract(file_and_function(resumed));
  if (broken.empty()) return;
  trace::GraphBreak& last = compilations_[broken.mapped()].breaks.back();
  last.file = resumed.file;
  last.line = resumed.line;
}

trace::Process ProcessLog::finish() {
  for (std::size_t at = 0; at < notes_.size(); ++at) {
    const trace::Interval written = notes_[at].written;
    if (notes_[at].timed) continue;
    stages_.add(at, "dynamo", {written.start + clock_offset_, written.end + clock_offset_},
                at + 1 == notes_.size());
  }
  stages_.finish(now(), pid_, compilations_, losses_);
  std::ranges::stable_sort(compilations_, {},
                           [](const Compilation& one) { return one.stages.front().time.start; });
  trace::Process process{.pid = pid_, .rank = rank};
  if (!compilations_.empty()) process.time = compilations_.front().stages.front().time;
  for (Compilation& compilation : compilations_) {
    // Dynamo also raises `Unsupported` to run a function eagerly, and then it logs a graph break.
    if (!compilation.breaks.empty() &&
        compilation.failure.value_or("").starts_with("Unsupported")) {
      compilation.failure.reset();
    }
    for (const trace::TimedSpan& stage : compilation.stages) {
      process.time.end = std::max(process.time.end, stage.time.end);
    }
  }
  process.preparation.compilations = std::move(compilations_);
  return process;
}

}  // namespace tracewick::readers::torch_trace
