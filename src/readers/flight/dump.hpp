#pragma once

// What we take from one rank's dump of torch's Flight Recorder, be it pickled or JSON.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "readers/json/limits.hpp"
#include "trace/meaning.hpp"
#include "trace/names.hpp"
#include "trace/ranks/descriptions.hpp"

namespace tracewick::readers::flight {

struct Entry {
  std::string group;
  std::string name;    ///< Such as `nccl:all_reduce`, or `nccl:send 0->3` with places in the group.
  std::string state;   ///< `scheduled`, `started` or `completed`.
  std::string thread;  ///< The issuing thread. Older dumps do not say.
  std::int64_t group_id = -1;
  std::int64_t collective_sequence = 0;
  std::int64_t message_sequence = 0;
  std::int64_t created_ns = 0;
  std::int64_t completed_ns = 0;
  std::optional<std::int64_t> input_bytes, output_bytes;
  bool is_retired = false;
  std::string caller;  ///< Set only for a group's first few unfinished entries.
};

struct Dump {
  struct Status {
    std::int64_t enqueued = -1;
    std::int64_t completed = -1;
  };
  std::map<std::string, std::string> members;  ///< By a group's name, such as `[0, 1]`.
  std::map<std::string, Status> statuses;      ///< By a group's id in this process.
  std::vector<Entry> entries;
  bool names_nccl = false;
};

/// Fills a `Dump` from plain data. A `Node` has `operator[]` for a key, `text()`, `integer()`,
/// `is_true()`, and `each()`, which passes the key, if any, and the value of each child to a
/// visitor.
template <typename Node>
class DumpWalk {
 public:
  /// A pickle can name one value many times over, so the work is bounded by the file's size.
  explicit DumpWalk(std::size_t file_bytes) : visits_left_(kVisitsPerByte * file_bytes) {}

  Dump run(const Node& root) && {
    if (root["version"].text().empty()) {
      throw json::BadInput("not a Flight Recorder dump: it has no \"version\"",
                           "Give the files that TORCH_FR_DUMP_TEMP_FILE names");
    }
    dump_.names_nccl =
        !root["nccl_version"].text().empty() || !root["comm_lib_version"].text().empty();
    each(root["pg_config"], [&](const std::string& name, const Node& group) {
      dump_.members[name] = text_of(group["ranks"]);
    });
    each(root["pg_status"], [&](const std::string& id, const Node& status) {
      dump_.statuses[id] = {status["last_enqueued_collective"].integer().value_or(-1),
                            status["last_completed_collective"].integer().value_or(-1)};
    });
    each(root["entries"], [&](const std::string& /*key*/, const Node& entry) { add_entry(entry); });
    return std::move(dump_);
  }

 private:
  static constexpr std::size_t kVisitsPerByte = 8;

  void spend(std::size_t visits) {
    if (visits > visits_left_)
      throw json::BadInput("it repeats its values far more than a dump does",
                           "Dump the rank again");
    visits_left_ -= visits;
  }

  void each(const Node& node, const auto& visit) {
    node.each([&](const std::string& key, const Node& child) {
      spend(1 + key.size());
      visit(key, child);
    });
  }

  std::string text_of(const Node& node) {
    std::string text = node.text();
    spend(text.size());
    return text;
  }

  std::string first_text(const Node& list) {
    std::optional<std::string> first;
    each(list, [&](const std::string& /*key*/, const Node& item) {
      if (!first) first = text_of(item);
    });
    return first.value_or("");
  }

  /// The tensors of one call have one type.
  std::optional<std::int64_t> bytes_of(const Node& sizes, const Node& types) {
    constexpr double kMostBytes = 1e15;
    if (std::string type = first_text(types); type != last_type_) {
      last_width_ = trace::ranks::element_bytes(type);
      last_type_ = std::move(type);
    }
    if (!last_width_) return std::nullopt;
    double sum = 0;
    each(sizes, [&](const std::string& /*key*/, const Node& shape) {
      auto bytes = static_cast<double>(*last_width_);
      each(shape, [&](const std::string& /*key*/, const Node& size) {
        bytes *= static_cast<double>(size.integer().value_or(0));
      });
      sum += bytes;
    });
    return sum >= 0 && sum < kMostBytes ? std::optional(static_cast<std::int64_t>(sum))
                                        : std::nullopt;
  }

  /// The innermost frame of the user's, or else the innermost outside torch.
  std::string caller_in(const Node& frames) {
    std::string caller;
    auto best = trace::Origin::kTorch;
    each(frames, [&](const std::string& /*key*/, const Node& frame) {
      const trace::Name name{trace::Category::kFunction, text_of(frame["name"]),
                             text_of(frame["filename"]),
                             static_cast<std::uint32_t>(frame["line"].integer().value_or(0))};
      const trace::Origin origin = meaning_of(name).origin;
      if (origin <= best || !name.file.ends_with(".py")) return;
      best = origin;
      caller = located(name, 2);
    });
    return caller;
  }

  void add_entry(const Node& node) {
    constexpr std::size_t kLeastEntryBytes = 16;
    spend(kVisitsPerByte * kLeastEntryBytes);
    Entry& entry = dump_.entries.emplace_back(
        Entry{.group = first_text(node["process_group"]),
              .name = text_of(node["profiling_name"]),
              .state = text_of(node["state"]),
              .thread = text_of(node["thread_id"]),
              .group_id = node["pg_id"].integer().value_or(-1),
              .collective_sequence = node["collective_seq_id"].integer().value_or(-1),
              .message_sequence = node["p2p_seq_id"].integer().value_or(-1),
              .created_ns = node["time_created_ns"].integer().value_or(0),
              .completed_ns = node["time_discovered_completed_ns"].integer().value_or(0),
              .input_bytes = bytes_of(node["input_sizes"], node["input_dtypes"]),
              .output_bytes = bytes_of(node["output_sizes"], node["output_dtypes"]),
              .is_retired = node["retired"].is_true()});
    if (!entry.is_retired && entry.state != "completed" && ++callers_[entry.group] <= kMostCallers)
      entry.caller = caller_in(node["frames"]);
  }

  static constexpr std::size_t kMostCallers = 64;
  Dump dump_;
  std::size_t visits_left_;
  std::map<std::string, std::size_t> callers_;
  std::string last_type_;
  std::optional<std::int64_t> last_width_;
};

}  // namespace tracewick::readers::flight
