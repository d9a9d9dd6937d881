#include "writers/chrome_header.hpp"

#include <fmt/format.h>

#include <array>
#include <optional>
#include <set>
#include <utility>

#include "trace/export_header.hpp"
#include "trace/export_serving.hpp"
#include "trace/ranks/rank_list.hpp"
#include "writers/json_text.hpp"

namespace tracewick::writers {
namespace {

constexpr int kVersion = 1;

template <typename Value>
void append_json(std::string& out, const Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    out += fmt::to_string(value);
  } else if constexpr (std::is_enum_v<Value>) {
    out += json_string(label_of(value));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    out += json_string(value);
  } else if constexpr (std::is_same_v<Value, trace::Members>) {
    out += json_string(trace::ranks::rank_list(value));
  } else if constexpr (std::is_same_v<Value, trace::Step>) {
    out += fmt::format("[{},{},{}", value.number, value.host.start, value.host.end);
    if (value.updates != 1 || value.has_new_optimizer) out += fmt::format(",{}", value.updates);
    out += value.has_new_optimizer ? ",1]" : "]";
  } else if constexpr (trace::kIs<Value, trace::OpenStart>) {
    out += value.time == trace::kAllTime.start ? "null" : fmt::to_string(value.time);
  } else if constexpr (trace::kIs<Value, std::optional>) {
    value ? append_json(out, *value) : void(out += "null");
  } else if constexpr (trace::kIs<Value, std::vector>) {
    out += '[';
    for (const auto& item : value) append_json(out += &item == value.data() ? "" : ",", item);
    out += ']';
  } else {
    char separator = '{';
    list_keys(value, [&](std::string_view key, const auto& field) {
      append_json(out += fmt::format("{}\"{}\":", std::exchange(separator, ','), key), field);
    });
    out += '}';
  }
}

trace::ExportedProcess exported(const trace::Process& process, const Addresses& addresses) {
  trace::ExportedProcess result{process, addresses.pid};
  for (std::size_t at = 0; at < process.tracks.size(); ++at) {
    result.tracks.push_back(
        {process.tracks[at], addresses.tracks[at].pid, addresses.tracks[at].tid});
  }
  return result;
}

}  // namespace

std::string chrome_header(const Selection& selection, std::span<const Addresses> addresses) {
  std::set<std::int64_t> ranks;
  std::string processes;
  for (std::size_t at = 0; at < addresses.size(); ++at) {
    const trace::Process& process = selection.excerpts()[at].process;
    if (process.rank) ranks.insert(*process.rank);
    append_json(processes += at == 0 ? "\n" : ",\n", exported(process, addresses[at]));
  }
  std::string losses;
  const trace::Losses all_losses = selection.losses();
  for (const auto& [kind, count] : all_losses.counts()) {
    losses += fmt::format("{}{}:{}", losses.empty() ? "" : ",", json_string(kind), count);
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
      append_json(stream.buffer(), trace::ExportedCollective{static_cast<std::int64_t>(at), one});
      stream.end_record();
    }
  }
  if (any) stream.buffer() += "],\n";
}

void write_histories(const Selection& selection, BlockStream& stream) {
  bool any = false;
  for (std::size_t at = 0; at < selection.excerpts().size(); ++at) {
    const trace::Process& process = selection.excerpts()[at].process;
    if (process.history.stretches.empty() && process.history.memory.accounts.empty()) continue;
    stream.buffer() += std::exchange(any, true) ? ",\n" : "\"tracewickHistory\":[\n";
    append_json(stream.buffer(),
                trace::ExportedHistory{static_cast<std::int64_t>(at), process.history,
                                       process.communication.blocked});
    stream.end_record();
  }
  if (any) stream.buffer() += "],\n";
}

void write_serving(const Selection& selection, BlockStream& stream) {
  bool any = false;
  const auto write = [&](std::size_t at, trace::Serving one) {
    stream.buffer() += std::exchange(any, true) ? ",\n" : "\"tracewickServing\":[\n";
    append_json(stream.buffer(),
                trace::ExportedServing{static_cast<std::int64_t>(at), std::move(one)});
    stream.end_record();
  };
  for (std::size_t at = 0; at < selection.excerpts().size(); ++at) {
    const trace::Serving& serving = selection.excerpts()[at].process.serving;
    for (const trace::Request& request : serving.requests) write(at, {.requests = {request}});
    for (const trace::EngineStep& step : serving.steps) write(at, {.steps = {step}});
  }
  if (any) stream.buffer() += "],\n";
}

void append_totals(std::string& out, std::size_t position, const trace::Names& names,
                   const trace::Omissions& omissions) {
  using trace::ExportedTotals;
  const auto process = static_cast<std::int64_t>(position);
  const auto append_all = [&](std::string_view of, const auto& entries) {
    for (const auto& [name, calls, total, self, total_cost, self_cost] : entries) {
      append_json(out += ",\n", ExportedTotals{process, names[name], std::string(of),
                                               static_cast<std::int64_t>(calls), total, self,
                                               total_cost, self_cost});
    }
  };
  append_all(ExportedTotals::kOfHost, omissions.earlier);
  append_all(ExportedTotals::kOfSteps, omissions.earlier_in_steps);
  for (const auto& [name, total, self, self_in_steps] : omissions.estimates) {
    append_json(out += ",\n",
                ExportedTotals{process, names[name], std::string(ExportedTotals::kOfSamples), 0,
                               total, self});
    append_json(out += ",\n",
                ExportedTotals{process, names[name], std::string(ExportedTotals::kOfSampledSteps),
                               0, 0, self_in_steps});
  }
  for (const auto& [name, calls, total, own] : omissions.earlier_work) {
    append_json(out += ",\n",
                ExportedTotals{process, names[name], std::string(ExportedTotals::kOfDevice), calls,
                               total, own});
  }
}

}  // namespace tracewick::writers
