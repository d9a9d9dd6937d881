#include "readers/chrome/own_export.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "readers/json/limits.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::chrome {
namespace {

using json::Value;

trace::Nanos time_from(std::string_view raw) {
  return std::clamp(json::to_integer(raw).value_or(0), -json::kMaxTime, json::kMaxTime);
}

/// The enumerator up to `last` that has this label, or else the first.
template <typename Enum>
Enum labelled(std::string_view label, Enum last) {
  auto number = static_cast<unsigned>(last);
  while (number != 0 && label_of(static_cast<Enum>(number)) != label) --number;
  return static_cast<Enum>(number);
}

trace::Steps steps_from(const Value& value) {
  trace::Steps steps{.source = labelled(value.text("source"), trace::StepSource::kMarked),
                     .tid = value.integer("tid").value_or(0)};
  trace::Nanos reached = trace::kAllTime.start;
  for (const Value& step : value.list("list")) {
    const std::vector<Value::Child>& fields = step.children();
    if (fields.size() < 3) continue;
    const trace::Nanos start = std::max(reached, time_from(fields[1].second));
    reached = std::max(start, time_from(fields[2].second));
    steps.list.push_back({json::to_integer(fields[0].second).value_or(0), {start, reached}});
  }
  return steps;
}

std::string text_from(const Value& value, std::string_view key) {
  return trace::valid_utf8(value.text(key));
}

std::optional<std::string> optional_text_from(const Value& value, std::string_view key) {
  if (!value.raw(key).starts_with('"')) return std::nullopt;
  return text_from(value, key);
}

std::uint32_t line_from(const Value& value) {
  return static_cast<std::uint32_t>(value.integer("line").value_or(0));
}

trace::Interval interval_from(const Value& value, trace::Nanos earliest = trace::kAllTime.start) {
  const trace::Nanos start = std::max(earliest, time_from(value.raw("start_ns")));
  return {start, std::max(start, time_from(value.raw("end_ns")))};
}

std::vector<trace::TimedSpan> spans_from(const Value& value, std::string_view key) {
  std::vector<trace::TimedSpan> spans;
  for (const Value& span : value.list(key)) {
    spans.push_back({text_from(span, "name"), span.integer("tid").value_or(0), interval_from(span),
                     span.raw("open") == "true"});
  }
  std::ranges::stable_sort(spans, {}, [](const trace::TimedSpan& span) { return span.time.start; });
  return spans;
}

trace::Compilation compilation_from(const Value& value) {
  trace::Compilation one{.id = text_from(value, "id"),
                         .function = text_from(value, "function"),
                         .file = text_from(value, "file"),
                         .line = line_from(value),
                         .shape = text_from(value, "shape"),
                         .symbolic = value.raw("symbolic") == "true",
                         .cache = labelled(value.text("cache"), trace::CacheResult::kHit),
                         .saved = time_from(value.raw("saved_ns")),
                         .recompile_reason = optional_text_from(value, "recompile_reason"),
                         .failure = optional_text_from(value, "failure"),
                         .hit_recompile_limit = value.raw("hit_recompile_limit") == "true",
                         .stages = spans_from(value, "stages")};
  for (const Value& broken : value.list("breaks")) {
    one.breaks.push_back(
        {text_from(broken, "reason"), text_from(broken, "file"), line_from(broken)});
  }
  return one;
}

trace::Preparation preparation_from(const Value& process, trace::Losses& losses) {
  trace::Preparation preparation{.imports = spans_from(process, "imports"),
                                 .phases = spans_from(process, "phases")};
  for (const Value& compilation : process.list("compilations")) {
    trace::Compilation one = compilation_from(compilation);
    if (one.stages.empty()) {
      losses.add("damaged_events");
    } else {
      preparation.compilations.push_back(std::move(one));
    }
  }
  return preparation;
}

trace::Omissions omissions_from(const Value& process) {
  trace::Omissions omissions;
  trace::Nanos reached = trace::kAllTime.start;
  for (const Value& gap : process.list("gaps")) {
    omissions.gaps.push_back({interval_from(gap, reached), gap.raw("paused") == "true"});
    reached = omissions.gaps.back().time.end;
  }
  for (const Value& snapshot : process.list("snapshots")) {
    omissions.snapshots.push_back({interval_from(snapshot), text_from(snapshot, "reason")});
  }
  return omissions;
}

trace::Track track_from(const Value& value) {
  trace::Track track{.tid = value.integer("tid").value_or(0),
                     .device = value.integer("device").value_or(0),
                     .name = text_from(value, "name")};
  if (value.text("kind") == "stream") track.kind = trace::TrackKind::kStream;
  if (value.text("kind") == "loose") track.kind = trace::TrackKind::kLoose;
  track.complete_from = value.integer("complete_from_ns").value_or(track.complete_from);
  for (const Value& kept : value.list("kept")) {
    track.kept.push_back(
        interval_from(kept, track.kept.empty() ? trace::kAllTime.start : track.kept.back().end));
  }
  return track;
}

imported::StatedProcess process_from(const Value& value, trace::Losses& losses) {
  imported::StatedProcess stated{
      {.pid = value.integer("pid").value_or(0),
       .rank = value.integer("rank"),
       .name = text_from(value, "name"),
       .host = text_from(value, "host"),
       .clock = text_from(value, "clock"),
       .state = labelled(value.text("state"), trace::ProcessState::kDied),
       .time = interval_from(value),
       .steps = steps_from(value["steps"]),
       .preparation = preparation_from(value, losses),
       .omissions = omissions_from(value)}};
  if (const Value costs = value["costs"]; !costs.children().empty()) {
    stated.process.costs =
        trace::EventCosts::plausible(json::to_double(costs.raw("call_ns")).value_or(0),
                                     json::to_double(costs.raw("operator_ns")).value_or(0));
  }
  for (const Value& group : value.list("groups")) {
    stated.process.communication.groups.push_back(
        {text_from(group, "name"),
         static_cast<std::uint32_t>(group.integer("generation").value_or(0)),
         text_from(group, "backend"), trace::ranks::ranks_in(group.text("ranks"))});
  }
  for (const Value& track : value.list("tracks")) {
    stated.process.tracks.push_back(track_from(track));
    stated.addresses.emplace_back(track.integer("event_pid").value_or(0),
                                  track.integer("event_tid").value_or(0));
  }
  return stated;
}

}  // namespace

void read_own_header(const Value& header, imported::Draft& draft) {
  if (header.integer("version").value_or(0) > 1) {
    throw json::BadInput("a newer tracewick exported this file", "Upgrade tracewick to read it");
  }
  if (!draft.lanes.empty()) {
    throw json::BadInput(R"("tracewick" comes after the events that it describes)",
                         "Give the file as it was exported, without sorting its keys");
  }
  const Value losses = header["losses"];
  for (const auto& [kind, count] : losses.children()) {
    draft.losses.add_stored(trace::valid_utf8(json::to_text(kind)),
                            static_cast<std::uint64_t>(json::to_integer(count).value_or(0)));
  }
  for (const Value& process : header.list("processes")) {
    draft.stated.push_back(process_from(process, draft.losses));
  }
}

void read_own_collective(const Value& entry, imported::Draft& draft) {
  const auto process = static_cast<std::size_t>(entry.integer("process").value_or(-1));
  const auto group = static_cast<std::size_t>(entry.integer("group").value_or(-1));
  if (process >= draft.stated.size() ||
      group >= draft.stated[process].process.communication.groups.size()) {
    return draft.losses.add("damaged_events");
  }
  const auto time = [&entry](std::string_view key) {
    return entry.integer(key) ? std::optional(time_from(entry.raw(key))) : std::nullopt;
  };
  const trace::Nanos issued = time("call_ns").value_or(0);
  draft.stated[process].process.communication.collectives.push_back(
      {.kind = labelled(entry.text("kind"), trace::CollectiveKind::kReceive),
       .group = static_cast<std::uint32_t>(group),
       .sequence = entry.integer("sequence"),
       .input_bytes = entry.integer("input_bytes"),
       .output_bytes = entry.integer("output_bytes"),
       .peer = entry.integer("peer"),
       .tag = entry.integer("tag").value_or(0),
       .tid = entry.integer("tid").value_or(0),
       .call = {issued, std::max(issued, time("return_ns").value_or(0))},
       .start = time("start_ns"),
       .end = time("end_ns"),
       .on_device = entry.raw("on_device") == "true",
       .failed = entry.raw("failed") == "true"});
}

}  // namespace tracewick::readers::chrome
