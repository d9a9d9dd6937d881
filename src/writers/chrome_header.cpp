#include "writers/chrome_header.hpp"

#include <fmt/format.h>

#include <array>
#include <optional>
#include <set>
#include <utility>

#include "trace/ranks/rank_list.hpp"
#include "writers/json_text.hpp"

namespace tracewick::writers {
namespace {

constexpr int kVersion = 1;

void add_item(std::string& list, const std::string& item) {
  if (!list.empty()) list += ',';
  list += item;
}

std::string or_null(std::optional<std::int64_t> number) {
  return number ? std::to_string(*number) : "null";
}

std::string steps_json(const trace::Steps& steps) {
  std::string list;
  for (const trace::Step& step : steps.list) {
    add_item(list, fmt::format("[{},{},{}]", step.number, step.time.start, step.time.end));
  }
  return fmt::format(R"({{"source":"{}","tid":{},"list":[{}]}})", label_of(steps.source), steps.tid,
                     list);
}

std::string text_or_null(const std::optional<std::string>& text) {
  return text ? json_string(*text) : "null";
}

std::string spans_json(const std::vector<trace::TimedSpan>& spans) {
  std::string list;
  for (const auto& [name, tid, time, open] : spans) {
    add_item(list, fmt::format(R"({{"name":{},"tid":{},"start_ns":{},"end_ns":{},"open":{}}})",
                               json_string(name), tid, time.start, time.end, open));
  }
  return list;
}

std::string compilation_json(const trace::Compilation& one) {
  std::string breaks;
  for (const auto& [reason, file, line] : one.breaks) {
    add_item(breaks, fmt::format(R"({{"reason":{},"file":{},"line":{}}})", json_string(reason),
                                 json_string(file), line));
  }
  return fmt::format(
      "\n"
      R"({{"id":{},"function":{},"file":{},"line":{},"shape":{},"symbolic":{},"cache":"{}",)"
      R"("saved_ns":{},"recompile_reason":{},"failure":{},"hit_recompile_limit":{},)"
      R"("breaks":[{}],"stages":[{}]}})",
      json_string(one.id), json_string(one.function), json_string(one.file), one.line,
      json_string(one.shape), one.symbolic, label_of(one.cache), one.saved,
      text_or_null(one.recompile_reason), text_or_null(one.failure), one.hit_recompile_limit,
      breaks, spans_json(one.stages));
}

std::string preparation_members(const trace::Preparation& preparation) {
  std::string compilations;
  for (const trace::Compilation& one : preparation.compilations) {
    add_item(compilations, compilation_json(one));
  }
  return fmt::format(R"("imports":[{}],"phases":[{}],"compilations":[{}])",
                     spans_json(preparation.imports), spans_json(preparation.phases), compilations);
}

std::string omission_members(const trace::Omissions& omissions) {
  std::string gaps;
  for (const auto& [time, paused] : omissions.gaps) {
    add_item(gaps, fmt::format(R"({{"start_ns":{},"end_ns":{},"paused":{}}})", time.start, time.end,
                               paused));
  }
  std::string snapshots;
  for (const auto& [time, reason] : omissions.snapshots) {
    add_item(snapshots, fmt::format(R"({{"start_ns":{},"end_ns":{},"reason":{}}})", time.start,
                                    time.end, json_string(reason)));
  }
  return fmt::format(R"("gaps":[{}],"snapshots":[{}])", gaps, snapshots);
}

std::string track_json(const trace::Track& track, Address address) {
  constexpr auto kKinds = std::to_array<std::string_view>({"thread", "stream", "loose"});
  std::string kept;
  for (const auto& [start, end] : track.kept) {
    add_item(kept, fmt::format(R"({{"start_ns":{},"end_ns":{}}})", start, end));
  }
  const bool complete = track.complete_from == trace::kAllTime.start;
  return fmt::format(R"({{"kind":"{}","tid":{},"device":{},"name":{},"complete_from_ns":{},)"
                     R"("kept":[{}],"event_pid":{},"event_tid":{}}})",
                     kKinds[static_cast<std::size_t>(track.kind)], track.tid, track.device,
                     json_string(track.name),
                     complete ? "null" : std::to_string(track.complete_from), kept, address.pid,
                     address.tid);
}

std::string groups_json(const std::vector<trace::Group>& groups) {
  std::string list;
  for (const auto& [name, generation, backend, ranks] : groups) {
    add_item(list, fmt::format(R"({{"name":{},"generation":{},"backend":{},"ranks":"{}"}})",
                               json_string(name), generation, json_string(backend),
                               trace::ranks::rank_list(ranks)));
  }
  return list;
}

std::string collective_json(std::size_t process, const trace::Collective& one) {
  return fmt::format(
      R"({{"process":{},"group":{},"kind":"{}","sequence":{},"input_bytes":{},"output_bytes":{},)"
      R"("peer":{},"tag":{},"tid":{},"call_ns":{},"return_ns":{},"start_ns":{},"end_ns":{},)"
      R"("on_device":{},"failed":{}}})",
      process, one.group, label_of(one.kind), or_null(one.sequence), or_null(one.input_bytes),
      or_null(one.output_bytes), or_null(one.peer), one.tag, one.tid, one.call.start, one.call.end,
      or_null(one.start), or_null(one.end), one.on_device, one.failed);
}

std::string process_json(const trace::Process& process, const Addresses& addresses) {
  std::string tracks;
  for (std::size_t at = 0; at < process.tracks.size(); ++at) {
    add_item(tracks, track_json(process.tracks[at], addresses.tracks[at]));
  }
  const std::string costs = process.costs
                                ? fmt::format(R"({{"call_ns":{},"operator_ns":{}}})",
                                              process.costs->call_ns, process.costs->operator_ns)
                                : "null";
  return fmt::format(
      "\n"
      R"({{"pid":{},"event_pid":{},"rank":{},"name":{},"host":{},"clock":{},"state":"{}",)"
      R"("start_ns":{},"end_ns":{},"costs":{},"steps":{},"tracks":[{}],"groups":[{}],{},{}}})",
      process.pid, addresses.pid, or_null(process.rank), json_string(process.name),
      json_string(process.host), json_string(process.clock), label_of(process.state),
      process.time.start, process.time.end, costs, steps_json(process.steps), tracks,
      groups_json(process.communication.groups), preparation_members(process.preparation),
      omission_members(process.omissions));
}

}  // namespace

std::string chrome_header(const Selection& selection, std::span<const Addresses> addresses) {
  std::set<std::int64_t> ranks;
  std::string processes;
  for (std::size_t at = 0; at < addresses.size(); ++at) {
    const trace::Process& process = selection.excerpts()[at].process;
    if (process.rank) ranks.insert(*process.rank);
    add_item(processes, process_json(process, addresses[at]));
  }
  std::string losses;
  const trace::Losses all_losses = selection.losses();
  for (const auto& [kind, count] : all_losses.counts()) {
    add_item(losses, fmt::format("{}:{}", json_string(kind), count));
  }

  std::string header = fmt::format(
      R"("schemaVersion":1,"displayTimeUnit":"ns","baseTimeNanoseconds":{},)", selection.start());
  // HolisticTraceAnalysis finds the rank by a pattern that needs the space.
  if (ranks.size() == 1) {
    header += fmt::format("\n\"distributedInfo\":{{\"rank\": {}}},", *ranks.begin());
  }
  return header +
         fmt::format("\n\"tracewick\":{{\"version\":{},\"losses\":{{{}}},\"processes\":[{}]}},\n",
                     kVersion, losses, processes);
}

void write_collectives(const Selection& selection, BlockStream& stream) {
  bool any = false;
  for (std::size_t at = 0; at < selection.excerpts().size(); ++at) {
    for (const trace::Collective& one :
         selection.excerpts()[at].process.communication.collectives) {
      stream.buffer() += std::exchange(any, true) ? ",\n" : "\"tracewickCollectives\":[\n";
      stream.buffer() += collective_json(at, one);
      stream.end_record();
    }
  }
  if (any) stream.buffer() += "],\n";
}

}  // namespace tracewick::writers
