#include "readers/flight/flight.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "readers/flight/file_names.hpp"
#include "readers/flight/opcodes.hpp"
#include "readers/json/value.hpp"
#include "readers/pickles.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::flight {
namespace {

using trace::Collective;
using trace::Completion;

/// src/readers/README.md states this limit. A dump of 2,000 entries has a few MiB.
constexpr std::size_t kMostDumpBytes = std::size_t{256} << 20U;

class DumpPart final : public trace::Part {
 public:
  void scan(const trace::Track& /*track*/, const trace::BatchSink& /*sink*/) const override {}
};

class JsonNode {
 public:
  explicit JsonNode(std::string_view raw) : raw_(raw) {}

  JsonNode operator[](std::string_view key) const { return JsonNode(split().raw(key)); }
  [[nodiscard]] std::string text() const {
    return raw_.starts_with('"') ? json::to_text(raw_) : "";
  }
  [[nodiscard]] std::optional<std::int64_t> integer() const { return json::to_integer(raw_); }
  [[nodiscard]] bool is_true() const { return raw_ == "true"; }
  void each(const auto& visit) const {
    for (const auto& [key, child] : split().children()) visit(json::to_text(key), JsonNode(child));
  }
  [[nodiscard]] const json::Value& split() const { return value_ ? *value_ : value_.emplace(raw_); }

 private:
  std::string_view raw_;
  mutable std::optional<json::Value> value_;
};

/// Null if it is cut off, as when its rank was killed while writing it.
std::optional<Dump> parse(json::Stream& stream) {
  const bool is_pickled = is_pickle(stream);
  const std::string bytes =
      read_whole(stream, kMostDumpBytes, "a dump", "Lower TORCH_FR_BUFFER_SIZE");
  if (is_pickled) {
    if (!is_whole_pickle(bytes)) return std::nullopt;
    if (unpickle == nullptr) throw json::BadInput("it is a pickle", "Read it through Python");
    return unpickle(bytes);
  }
  const JsonNode root(bytes);
  if (!root.split().is_sound()) return std::nullopt;
  return DumpWalk<JsonNode>(bytes.size()).run(root);
}

/// The rank that wrote the dump. If only one rank is in all of the dump's groups, it is that rank.
/// Otherwise it comes from the file's name, and must be in all of the groups.
std::int64_t rank_of(const std::vector<trace::Group>& groups, std::string_view file_name) {
  std::optional<std::vector<std::int64_t>> possible;
  for (const trace::Group& group : groups) {
    if (group.ranks.empty()) continue;
    std::vector<std::int64_t> members = group.ranks.listed();
    std::ranges::sort(members);
    if (!possible) possible = members;
    std::erase_if(*possible, [&](auto rank) { return !std::ranges::binary_search(members, rank); });
  }
  if (possible && possible->size() == 1) return possible->front();
  const std::optional<std::int64_t> named = rank_in_name(file_name);
  if (named && (!possible || possible->empty() || std::ranges::binary_search(*possible, *named)))
    return *named;
  throw json::BadInput(
      named ? fmt::format("the name of this dump gives rank {}, which is not in its groups", *named)
            : "a Flight Recorder dump does not hold its rank, and this one's name lacks it",
      "End the name with the rank, as in nccl_trace_rank_3");
}

class Converter {
 public:
  Converter(Dump dump, trace::Communication& all) : dump_(std::move(dump)), all_(all) {}

  void run() && {
    for (const auto& [name, members] : dump_.members) group_named(name);
    settle_batches();
    for (const Entry& entry : dump_.entries) {
      if (!entry.name.empty()) add_call(entry);
    }
    std::ranges::stable_sort(all_.collectives, {}, [](const auto& one) { return one.call.start; });
    pass_over_open_calls();
    add_statuses();
    for (auto& [group, state] : states_) {
      state.group = group;
      all_.states.push_back(std::move(state));
    }
  }

 private:
  static bool is_message(const Entry& entry) {
    return entry.name.find("->") != std::string::npos || entry.name.find("<-") != std::string::npos;
  }

  std::uint32_t group_named(const std::string& name) {
    const auto [entry, is_new] = positions_.try_emplace(name, all_.groups.size());
    if (!is_new) return entry->second;
    const auto members = dump_.members.find(name);
    all_.groups.push_back({.name = trace::valid_utf8(name),
                           .backend = dump_.names_nccl ? "nccl" : "",
                           .ranks = trace::Members(trace::ranks::numbers_in(
                               members == dump_.members.end() ? "" : members->second))});
    return entry->second;
  }

  /// torch never updates the entries of a batch. A final `coalesced` entry has their state.
  void settle_batches() {
    std::map<std::string, std::vector<Entry*>> open;
    const auto close_unended = [](std::vector<Entry*>& batch) {
      // A dump of only the active entries leaves out the end of a batch that has completed.
      if (batch.size() > 1) {
        for (Entry* const member : batch) member->state = "completed";
      }
      batch.clear();
    };
    for (Entry& entry : dump_.entries) {
      std::vector<Entry*>& batch = open[entry.group];
      if (entry.name.ends_with(":coalesced")) {
        for (Entry* const member : batch) {
          member->state = entry.state;
          member->completed_ns = entry.completed_ns;
        }
        if (!batch.empty()) entry.name.clear();
        batch.clear();
        continue;
      }
      if (!batch.empty() && (batch[0]->message_sequence != entry.message_sequence ||
                             batch[0]->collective_sequence != entry.collective_sequence)) {
        close_unended(batch);
      }
      if (entry.state == "scheduled" && !entry.is_retired) batch.push_back(&entry);
    }
    // The last batch of each group may still be open.
  }

  void add_call(const Entry& entry) {
    const std::size_t colon = std::min(entry.name.find(':'), entry.name.size());
    const trace::Nanos issued = std::clamp<trace::Nanos>(entry.created_ns, 0, json::kMaxTime);
    // A dump has only the times at which a watchdog polled. They are too coarse to measure waits,
    // so the call gets no start or end.
    Collective call{.kind = trace::ranks::kind_named(entry.name),
                    .group = group_named(entry.group),
                    .tid = threads_.try_emplace(entry.thread, threads_.size()).first->second,
                    .call = {issued, issued},
                    .on_device = true,
                    .completion = Completion::kPending};
    trace::Group& group = all_.groups[call.group];
    if (colon != entry.name.size()) group.backend = trace::valid_utf8(entry.name.substr(0, colon));
    if (is_point_to_point(call.kind)) {
      // One sequence number counts all peers' messages, so it cannot pair a send and a receive.
      const std::vector<std::int64_t> places = trace::ranks::numbers_in(entry.name.substr(colon));
      if (is_message(entry) && places.size() == 2 && std::cmp_less(places[1], group.ranks.size()))
        call.peer = group.ranks[places[1]];
    } else if (!entry.name.ends_with(":coalesced")) {
      if (entry.collective_sequence >= 0) call.sequence = entry.collective_sequence;
      call.input_bytes = entry.input_bytes;
      call.output_bytes = entry.output_bytes;
    } else {
      return;  // The calls of this batch were overwritten.
    }
    if (entry.state == "started") call.completion = Completion::kRunning;
    // Gloo once retired its entries without completing them.
    if (entry.state == "completed" || entry.is_retired) call.completion = Completion::kDone;
    if (entry.completed_ns > 0) call.completed = std::min(entry.completed_ns, json::kMaxTime);
    if (call.is_pending() && with_pending_.insert(call.group).second && !entry.caller.empty())
      states_[call.group].caller = trace::valid_utf8(entry.caller);
    ids_[entry.group_id] = entry.group;
    all_.collectives.push_back(call);
  }

  /// With Gloo, the host waits in its latest calls. An earlier open call that the host has moved
  /// past blocks nothing, so it is marked as done.
  void pass_over_open_calls() {
    std::vector<Collective*> passed_over;
    bool is_latest = true;
    for (Collective& call : std::views::reverse(all_.collectives)) {
      if (all_.groups[call.group].backend != "gloo" || !call.is_pending()) continue;
      if (!std::exchange(is_latest, false) && all_.has_gone_on_from(call))
        passed_over.push_back(&call);
    }
    for (Collective* const call : passed_over) call->completion = Completion::kDone;
  }

  /// Finds the last completed call of each group without entries. A status has only the group's id,
  /// so ids are paired with names in rising order.
  void add_statuses() {
    std::map<std::int64_t, std::string> names;
    std::map<std::int64_t, Dump::Status> statuses;
    for (const auto& [name, members] : dump_.members) {
      if (const auto number = json::to_integer(name)) names[*number] = name;
    }
    for (const auto& [id, status] : dump_.statuses)
      statuses[json::to_integer(id).value_or(-1)] = status;
    if (!dump_.names_nccl || names.size() != dump_.members.size() ||
        names.size() != statuses.size())
      return;
    std::map<std::uint32_t, std::int64_t> found;
    auto name = names.begin();
    for (const auto& [id, status] : statuses) {
      const std::string& own = name++->second;
      const auto known = ids_.find(id);
      if (known != ids_.end() && known->second != own) return;
      if (known == ids_.end() && status.completed == status.enqueued)
        found[group_named(own)] = status.completed;
    }
    for (const auto& [group, last] : found) states_[group].last_completed = last;
  }

  Dump dump_;
  trace::Communication& all_;
  std::map<std::string, std::uint32_t> positions_;
  std::map<std::string, std::int64_t> threads_;  // Numbered, since a dump has only their handles.
  std::map<std::int64_t, std::string> ids_;
  std::set<std::uint32_t> with_pending_;
  std::map<std::uint32_t, trace::GroupState> states_;
};

}  // namespace

bool is_dump(json::Stream& stream) {
  const std::string_view head = stream.ahead(4096);
  const auto has = [head](std::string_view text) {
    return head.find(text) != std::string_view::npos;
  };
  const std::size_t first = head.find_first_not_of(" \t\r\n");
  const bool is_object = first != std::string_view::npos && head[first] == '{';
  return (is_pickle(stream) ||
          (is_object && !has("\"traceEvents\"") && !has("\"schemaVersion\""))) &&
         (has("collective_seq_id") || (has("pg_config") && (has("version") || has("\"ranks\""))));
}

std::unique_ptr<trace::Part> read_dump(json::Stream& stream, std::string_view file_name) {
  auto part = std::make_unique<DumpPart>();
  trace::Process& process = part->processes.emplace_back();
  process.name = trace::valid_utf8(file_name);
  process.communication.is_dump = true;
  if (std::optional<Dump> dump = parse(stream)) {
    Converter(std::move(*dump), process.communication).run();
  } else {
    part->losses.add("cut_off_files");
  }
  process.rank = rank_of(process.communication.groups, file_name);
  const std::vector<Collective>& calls = process.communication.collectives;
  if (!calls.empty()) process.time = {calls.front().call.start, calls.back().call.end};
  return part;
}

}  // namespace tracewick::readers::flight
