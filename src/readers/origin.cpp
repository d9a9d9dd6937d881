#include "readers/origin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "readers/formats.hpp"
#include "readers/imported/draft.hpp"
#include "readers/json/hash.hpp"
#include "readers/json/limits.hpp"
#include "readers/nsys/nsys.hpp"

namespace tracewick::readers {
namespace {

/// Enough to get past the metadata events that name processes and threads, which may come first.
constexpr std::size_t kSampledEvents = 512;
constexpr std::size_t kMostSampledBytes = std::size_t{4} << 20U;
/// Kineto's `baseTimeNanoseconds` is a multiple of this period (three months), and may come after
/// the events. Times are taken modulo the period, so they compare even if a sample lacks the base.
constexpr trace::Nanos kKinetoBasePeriod = trace::Nanos{7'889'238} * 1'000'000'000;

struct Head {
  std::string text;
  bool is_whole = false;
};

/// The start of a file. It is cut after a number of events, so white space cannot change it.
Head head_of(const std::filesystem::path& file, Sample sample) {
  constexpr std::size_t kPieceBytes = std::size_t{64} << 10U;
  constexpr std::string_view kTimeKey = "\"ts\"";
  const bool counts_events = sample == Sample::kFirstEvents;
  trace::Progress unseen;
  const std::unique_ptr<json::Input> input = json::decoded(json::file_input(file, unseen));
  std::string text;
  std::size_t events = 0;
  std::size_t searched = 0;
  while (text.size() < (counts_events ? kMostSampledBytes : kSmallFileBytes)) {
    const std::size_t before = text.size();
    text.resize(before + kPieceBytes);
    text.resize(before + input->read(&text[before], kPieceBytes));
    if (text.size() == before) return {std::move(text), true};
    if (!counts_events) continue;
    for (auto at = text.find(kTimeKey, searched); at != std::string::npos;
         at = text.find(kTimeKey, at + 1)) {
      if (++events > kSampledEvents) return {text.substr(0, at)};
    }
    searched = text.size() - std::min(text.size(), kTimeKey.size() - 1);
  }
  return {std::move(text)};
}

/// torch.profiler's handler for TensorBoard names a file `HOST_PID.TIME.pt.trace.json`.
std::string host_in_name(const std::string& name, std::int64_t pid) {
  const std::size_t end = name.rfind(fmt::format("_{}.", pid), name.find(".pt.trace.json"));
  return end != std::string::npos && name.find(".pt.trace.json") != std::string::npos
             ? name.substr(0, end)
             : "";
}

/// The range of the ids that torch gave the operators in a Kineto trace.
trace::Interval operator_ids_in(std::string_view text) {
  constexpr std::string_view kOperator = "\"cpu_op\"";
  constexpr std::string_view kIdKey = "\"External id\"";
  trace::Interval ids = imported::kNoTime;
  for (auto at = text.find(kOperator); at != std::string::npos; at = text.find(kOperator, at + 1)) {
    const std::string_view event = text.substr(at, text.find('}', at) - at);
    const std::size_t key = event.find(kIdKey);
    if (key == std::string::npos) continue;
    std::string_view digits = event.substr(key + kIdKey.size());
    digits.remove_prefix(std::min(digits.size(), digits.find_first_not_of(": \t\r\n")));
    std::uint32_t id = 0;
    std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), id);
    if (id != 0) imported::widen(ids, {id, trace::Nanos{id} + 1});
  }
  return ids;
}

std::uint64_t digest_of(const trace::Part& part, const trace::Process& process) {
  const auto digest = [](std::string_view text, auto... numbers) {
    json::Hash hash = json::hash_of(text);
    ((hash = json::mix(hash, static_cast<std::uint64_t>(numbers))), ...);
    return hash;
  };
  std::uint64_t sum = digest(process.host, process.pid, process.rank.value_or(-1),
                             process.time.start, process.time.end);
  for (const trace::Track& track : process.tracks) {
    part.for_each_slice(track, [&](const trace::Slice& slice) {
      sum += digest(part.names[slice.name].text, track.tid, slice.start, slice.end, slice.link);
    });
  }
  return sum;
}

/// A sample may hold a device's work without the process that launched it.
bool runs_on_host(const trace::Process& process) {
  return process.tracks.empty() || std::ranges::find(process.tracks, trace::TrackKind::kThread,
                                                     &trace::Track::kind) != process.tracks.end();
}

Origin origin_of_text(const std::filesystem::path& file, Sample sample) {
  const std::string name = file.filename();
  const Head head = head_of(file, sample);
  Origin origin{.is_whole = head.is_whole};
  const std::unique_ptr<trace::Part> part =
      read_import(json::memory_input(head.text), {.file_name = name});
  if (part->processes.empty()) return {};

  trace::Interval time = part->processes.front().time;
  for (const trace::Process& process : part->processes) {
    time = {std::min(time.start, process.time.start), std::max(time.end, process.time.end)};
    origin.digest += digest_of(*part, process);
    if (!runs_on_host(process)) continue;
    origin.processes.push_back(
        {process.pid, process.rank,
         process.host.empty() ? host_in_name(name, process.pid) : process.host});
  }
  if (origin.processes.size() == 1) origin.processes.front().event_ids = operator_ids_in(head.text);
  const auto has_steps = [](const trace::Process& one) { return !one.steps.list.empty(); };
  const auto has_peers = [](const trace::Process& one) {
    return one.rank || !one.communication.collectives.empty();
  };
  origin.trains_alone = std::ranges::any_of(part->processes, has_steps) &&
                        std::ranges::none_of(part->processes, has_peers);
  origin.time = time;
  return origin;
}

}  // namespace

Origin origin_of(const std::filesystem::path& file, Sample sample) {
  try {
    Origin origin =
        sample == Sample::kDatabase ? nsys::origin_of_export(file) : origin_of_text(file, sample);
    const trace::Nanos start = origin.time.start % kKinetoBasePeriod;
    origin.time = {start,
                   start + std::clamp<trace::Nanos>(origin.time.length(), 0, kKinetoBasePeriod)};
    return origin;
  } catch (const json::BadInput&) {
    return {};  // Reading the whole file will report the error.
  }
}

}  // namespace tracewick::readers
