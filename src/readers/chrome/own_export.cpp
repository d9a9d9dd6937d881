#include "readers/chrome/own_export.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "readers/json/limits.hpp"
#include "trace/export_header.hpp"
#include "trace/export_serving.hpp"
#include "trace/join.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::chrome {
namespace {

using json::Value;

constexpr auto last_of(trace::StepSource /*type*/) { return trace::StepSource::kNamedRange; }
constexpr auto last_of(trace::RequestSource /*type*/) { return trace::RequestSource::kVllm; }
constexpr auto last_of(trace::RequestState /*type*/) { return trace::RequestState::kFailed; }
constexpr auto last_of(trace::CacheResult /*type*/) { return trace::CacheResult::kHit; }
constexpr auto last_of(trace::TrackKind /*type*/) { return trace::TrackKind::kLoose; }
constexpr auto last_of(trace::ProcessState /*type*/) { return trace::ProcessState::kDied; }
constexpr auto last_of(trace::CollectiveKind /*type*/) { return trace::CollectiveKind::kReceive; }
constexpr auto last_of(trace::Completion /*type*/) { return trace::Completion::kDone; }
constexpr auto last_of(trace::Category /*type*/) { return trace::Category::kOther; }
constexpr auto last_of(trace::Context /*type*/) { return trace::Context::kProfiler; }
constexpr auto last_of(trace::Work /*type*/) { return trace::Work::kOpenWait; }
constexpr auto last_of(trace::HolderCategory /*type*/) { return trace::HolderCategory::kOptimizer; }
constexpr auto last_of(trace::Phase /*type*/) { return trace::Phase::kCheckpoint; }
constexpr auto last_of(trace::ThreadState /*type*/) { return trace::ThreadState::kBackground; }
constexpr auto last_of(trace::WaitCall /*type*/) { return trace::WaitCall::kFileLock; }

template <typename Field>
void read_key(const Value& object, std::string_view key, Field& field);

void read_keys(const Value& object, auto& value) {
  list_keys(value, [&object](std::string_view key, auto& field) { read_key(object, key, field); });
}

trace::Nanos in_range(trace::Nanos time) {
  return std::clamp(time, -json::kMaxTime, json::kMaxTime);
}

/// What is missing or malformed leaves `value` as it is.
template <typename Field>
void read_json(std::string_view raw, Field& value) {
  if (raw.empty() || raw == "null") return;
  if constexpr (std::is_same_v<Field, bool>) {
    value = raw == "true";
  } else if constexpr (std::is_integral_v<Field>) {
    value = static_cast<Field>(json::to_integer(raw).value_or(value));
  } else if constexpr (std::is_same_v<Field, double>) {
    value = json::to_double(raw).value_or(0);
  } else if constexpr (std::is_enum_v<Field>) {
    auto number = static_cast<unsigned>(last_of(value));
    while (number != 0 && label_of(static_cast<Field>(number)) != json::to_text(raw)) --number;
    value = static_cast<Field>(number);
  } else if constexpr (std::is_same_v<Field, std::string>) {
    value = trace::valid_utf8(json::to_text(raw));
  } else if constexpr (std::is_same_v<Field, trace::Members>) {
    value = trace::ranks::ranks_in(json::to_text(raw));
  } else if constexpr (trace::kIs<Field, trace::OpenStart>) {
    read_json(raw, value.time);
  } else if constexpr (trace::kIs<Field, std::optional>) {
    read_json(raw, value.emplace());
  } else if constexpr (std::is_same_v<Field, trace::Step>) {
    std::vector<std::int64_t> numbers;
    read_json(raw, numbers);
    numbers.resize(std::max<std::size_t>(numbers.size(), 3));
    value = {numbers[0], {in_range(numbers[1]), in_range(numbers[2])}};
    if (numbers.size() > 3) value.updates = static_cast<std::uint32_t>(numbers[3]);
    value.has_new_optimizer = numbers.size() > 4 && numbers[4] != 0;
  } else if constexpr (trace::kIs<Field, std::vector>) {
    const Value list(raw);
    for (const auto& [key, item] : list.children()) read_json(item, value.emplace_back());
  } else {
    read_keys(Value(raw), value);
  }
}

template <typename Field>
void read_key(const Value& object, std::string_view key, Field& field) {
  read_json(object.raw(key), field);
  if (!key.ends_with("_ns")) return;
  if constexpr (std::is_same_v<Field, trace::Nanos>) field = in_range(field);
  if constexpr (std::is_same_v<Field, std::optional<trace::Nanos>>) {
    if (field) field = in_range(*field);
  }
}

// The data model promises forward intervals and sorted lists, but a file may break that promise.

void mend(trace::Interval& time) { time.end = std::max(time.start, time.end); }

template <typename Item>
void keep_apart(std::vector<Item>& items, const auto& interval_of) {
  trace::Nanos reached = trace::kAllTime.start;
  for (Item& item : items) {
    trace::Interval& time = std::invoke(interval_of, item);
    time.start = std::max(time.start, reached);
    mend(time);
    reached = time.end;
  }
}

void mend(std::vector<trace::TimedSpan>& spans) {
  for (trace::TimedSpan& span : spans) mend(span.time);
  std::ranges::stable_sort(spans, {}, [](const trace::TimedSpan& span) { return span.time.start; });
}

imported::StatedProcess process_from(std::string_view raw, trace::Losses& losses) {
  trace::ExportedProcess read;
  read_json(raw, read);
  imported::StatedProcess stated{std::move(read.process)};
  trace::Process& process = stated.process;
  mend(process.time);
  keep_apart(process.steps.list, &trace::Step::host);
  for (trace::Step& step : process.steps.list) step.time = step.host;
  process.steps.trains |= process.steps.source == trace::StepSource::kOptimizer;
  keep_apart(process.omissions.gaps, &trace::Gap::time);
  for (trace::Snapshot& snapshot : process.omissions.snapshots) mend(snapshot.time);
  auto& [compilations, imports, phases] = process.preparation;
  mend(imports);
  mend(phases);
  for (trace::Compilation& one : compilations) mend(one.stages);
  losses.add("damaged_events",
             std::erase_if(compilations, [](const auto& one) { return one.stages.empty(); }));
  if (process.stall)
    std::ranges::stable_sort(process.stall->work, {}, &trace::UnfinishedWork::launched);
  if (std::optional<trace::EventCosts>& costs = process.costs) {
    std::vector<std::string> cheap = std::move(costs->cheap_calls);
    std::ranges::sort(cheap);
    costs = trace::EventCosts::plausible(costs->call_ns, costs->operator_ns);
    costs->cheap_calls = std::move(cheap);
  }
  for (auto& [track, pid, tid] : read.tracks) {
    keep_apart(track.kept, std::identity());
    process.tracks.push_back(std::move(track));
    stated.addresses.emplace_back(pid, tid);
  }
  return stated;
}

}  // namespace

void read_own_header(const Value& header, imported::Draft& draft) {
  if (header.integer("version").value_or(0) > 1) {
    throw json::BadInput("a newer tracewick exported this file", "Upgrade tracewick to read it");
  }
  if (!draft.raw_tracks.empty()) {
    throw json::BadInput(R"("tracewick" comes after the events that it describes)",
                         "Give the file as it was exported, without sorting its keys");
  }
  const Value losses = header["losses"];
  for (const auto& [kind, count] : losses.children()) {
    draft.losses.add_stored(trace::valid_utf8(json::to_text(kind)),
                            static_cast<std::uint64_t>(json::to_integer(count).value_or(0)));
  }
  const Value processes = header["processes"];
  for (const auto& [key, process] : processes.children()) {
    draft.stated.push_back(process_from(process, draft.losses));
  }
}

void read_own_collective(const Value& entry, imported::Draft& draft) {
  trace::ExportedCollective read{.call = {.group = ~0U}};
  read_keys(entry, read);
  const auto process = static_cast<std::size_t>(read.process);
  if (process >= draft.stated.size() ||
      read.call.group >= draft.stated[process].process.communication.groups.size()) {
    return draft.losses.add("damaged_events");
  }
  mend(read.call.call);
  draft.stated[process].process.communication.collectives.push_back(read.call);
}

void read_own_history(const Value& entry, imported::Draft& draft) {
  trace::ExportedHistory read;
  read_keys(entry, read);
  const auto position = static_cast<std::size_t>(read.process);
  if (position >= draft.stated.size()) return draft.losses.add("damaged_events");
  trace::Process& process = draft.stated[position].process;
  read.history.mend(process.communication.groups.size());
  keep_apart(read.blocked, std::identity());
  process.history = std::move(read.history);
  process.communication.blocked = std::move(read.blocked);
}

void read_own_serving(const Value& entry, imported::Draft& draft) {
  trace::ExportedServing read;
  read_keys(entry, read);
  const auto position = static_cast<std::size_t>(read.process);
  if (position >= draft.stated.size()) return draft.losses.add("damaged_events");
  trace::Serving& serving = draft.stated[position].process.serving;
  trace::join(serving.requests, read.serving.requests);
  trace::join(serving.steps, read.serving.steps);
}

void read_own_totals(const Value& entry, imported::Draft& draft) {
  using trace::ExportedTotals;
  ExportedTotals read;
  read_keys(entry, read);
  const auto position = static_cast<std::size_t>(read.process);
  const bool is_on_device = read.of == ExportedTotals::kOfDevice;
  const bool is_estimate =
      read.of == ExportedTotals::kOfSamples || read.of == ExportedTotals::kOfSampledSteps;
  if (position >= draft.stated.size() ||
      std::min({read.calls, read.total, is_estimate ? 0 : read.own}) < 0 ||
      is_on_device != is_device_work(read.name.category)) {
    return draft.losses.add("damaged_events");
  }
  trace::Omissions& omissions = draft.stated[position].process.omissions;
  const trace::NameId name = draft.intern(std::move(read.name));
  if (is_estimate) {
    trace::Estimate& estimate =
        omissions.estimates.emplace_back(trace::Estimate{name, in_range(read.total)});
    (read.of == ExportedTotals::kOfSamples ? estimate.self : estimate.self_in_steps) =
        in_range(read.own);
    return;
  }
  if (is_on_device)
    return omissions.earlier_work.push_back({name, read.calls, read.total, read.own});
  (read.of == ExportedTotals::kOfSteps ? omissions.earlier_in_steps : omissions.earlier)
      .push_back({name, static_cast<std::uint64_t>(read.calls), read.total, in_range(read.own),
                  in_range(read.total_cost), in_range(read.self_cost)});
}

}  // namespace tracewick::readers::chrome
