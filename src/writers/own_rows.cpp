#include "writers/own_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "trace/coverage.hpp"
#include "trace/export_header.hpp"

namespace tracewick::writers {
namespace {

using trace::Argument;
using trace::Compilation;
using trace::TimedSpan;
using ByThread = std::map<std::int64_t, std::vector<Span>>;

Span span_of(std::string_view category, const TimedSpan& timed) {
  return {category, timed.name, timed.time, timed.open};
}

ByThread by_thread(std::string_view category, const std::vector<TimedSpan>& all) {
  ByThread spans;
  for (const TimedSpan& timed : all) spans[timed.tid].push_back(span_of(category, timed));
  return spans;
}

/// The span that titles a compilation. The caller sets its time.
Span heading_of(const Compilation& compilation) {
  Span span{"compilation", compilation.function.empty() ? "graph" : compilation.function};
  if (!compilation.id.empty()) span.name += fmt::format(" [{}]", compilation.id);
  const auto add = [&span](std::string key, const std::string& text) {
    if (!text.empty()) span.arguments.push_back({std::move(key), text, Argument::Type::kText});
  };
  if (!compilation.file.empty()) {
    add("source", fmt::format("{}:{}", compilation.file, compilation.line));
  }
  add("shape", compilation.shape);
  add("cache", std::string(label_of(compilation.cache)));
  add("recompile_reason", compilation.recompile_reason.value_or(""));
  add("failure", compilation.failure.value_or(""));
  return span;
}

/// Each outermost stage gets a heading: a lazy backward comes long after the rest.
ByThread compilations_by_thread(const std::vector<Compilation>& compilations) {
  ByThread spans;
  for (const Compilation& compilation : compilations) {
    std::vector<TimedSpan> stages = compilation.stages;
    std::ranges::stable_sort(stages, trace::encloses_or_precedes, &TimedSpan::time);
    std::map<std::int64_t, trace::Nanos> headed_until;
    for (const TimedSpan& stage : stages) {
      const auto [until, is_first] = headed_until.try_emplace(stage.tid);
      if (is_first || stage.time.end > until->second) {
        until->second = stage.time.end;
        Span& heading = spans[stage.tid].emplace_back(heading_of(compilation));
        heading.time = stage.time;
        heading.open = stage.open;
      }
      spans[stage.tid].push_back(span_of("compile_stage", stage));
    }
  }
  return spans;
}

void add_rows(std::string_view name, ByThread threads, std::int64_t pid,
              std::vector<OwnRow>& rows) {
  for (auto& [tid, spans] : threads) {
    std::ranges::stable_sort(spans, trace::encloses_or_precedes, &Span::time);
    const bool plain = threads.size() == 1 || tid == pid;
    rows.push_back(
        {plain ? std::string(name) : fmt::format("{} (thread {})", name, tid), std::move(spans)});
  }
}

Span span_of(const trace::Stretch& stretch) {
  const std::int64_t last = stretch.first_step + stretch.steps - 1;
  Span span{"history", "Earlier", stretch.time};
  if (stretch.steps == 1) span.name = fmt::format("Step {}", last);
  if (stretch.steps > 1) span.name = fmt::format("Steps {}-{}", stretch.first_step, last);
  const auto add = [&span](const char* key, std::int64_t value) {
    if (value != 0)
      span.arguments.push_back({key, std::to_string(value), Argument::Type::kLiteral});
  };
  if (stretch.steps > 0) add("mean_ns", stretch.duration / stretch.steps);
  add("max_ns", stretch.longest);
  add("python_ns", stretch.split.python());
  trace::list_keys(stretch.split, add);
  add("gpu_busy_ns", stretch.gpu_busy.value_or(0));
  add("resident_bytes", stretch.resident_bytes);
  return span;
}

/// The stretches whose events are gone.
OwnRow history_row(const trace::Process& process) {
  OwnRow row{"History"};
  const trace::Track* const loop = process.loop_thread();
  for (const trace::Stretch& stretch : process.history.stretches) {
    if (loop != nullptr && stretch.time.start < loop->complete_from)
      row.spans.push_back(span_of(stretch));
  }
  return row;
}

void add_serving_rows(const trace::Serving& serving, std::vector<OwnRow>& rows) {
  OwnRow requests{"Requests"};
  for (const trace::Request& one : serving.requests) {
    requests.spans.push_back({"request", one.name, one.time,
                              one.state == trace::RequestState::kUnfinished, arguments_of(one)});
  }
  OwnRow steps{"Engine steps"};
  for (const trace::EngineStep& one : serving.steps) {
    steps.spans.push_back(
        {"engine_step", std::string(label_of(one.kind())), one.time, false, arguments_of(one)});
  }
  for (OwnRow* const row : {&requests, &steps}) {
    std::ranges::stable_sort(row->spans, trace::encloses_or_precedes, &Span::time);
    if (!row->spans.empty()) rows.push_back(std::move(*row));
  }
}

}  // namespace

std::vector<OwnRow> own_rows(const Excerpt& excerpt) {
  const trace::Process& process = excerpt.process;
  std::vector<OwnRow> rows;
  if (OwnRow row = history_row(process); !row.spans.empty()) rows.push_back(std::move(row));
  const bool drawn_already = process.steps.are_ranges();
  if (!drawn_already && !excerpt.drawn_steps.empty()) {
    OwnRow& row = rows.emplace_back(OwnRow{"Steps"});
    for (const trace::Step& step : excerpt.drawn_steps) {
      row.spans.push_back({"step", fmt::format("Step {}", step.number), step.time});
    }
  }
  add_serving_rows(process.serving, rows);
  const trace::Preparation& preparation = process.preparation;
  add_rows("Phases", by_thread("phase", preparation.phases), process.pid, rows);
  add_rows("Imports", by_thread("import", preparation.imports), process.pid, rows);
  add_rows("Compilations", compilations_by_thread(preparation.compilations), process.pid, rows);
  return rows;
}

}  // namespace tracewick::writers
