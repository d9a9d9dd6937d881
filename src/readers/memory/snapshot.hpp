#pragma once

// The pickles of `torch.cuda.memory._dump_snapshot`: the allocator's blocks at one moment, and its
// latest actions before that.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "readers/json/limits.hpp"
#include "readers/json/stream.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::memory {

struct Snapshot {
  enum class Kind : std::uint8_t { kLiving, kAllocation, kRelease, kReservation, kRefusal };
  struct Action {
    Kind kind = Kind::kLiving;  ///< `kLiving` is a block that lives at the end.
    std::int64_t device = 0;
    std::uint64_t address = 0;
    std::int64_t bytes = 0;    ///< Negative for a reservation that is given back.
    std::int64_t time_us = 0;  ///< 0 if the snapshot has no times.
    std::uint32_t stack = 0;
  };

  std::vector<trace::Name> frames;                 ///< `line` is the line that was running.
  std::vector<std::vector<std::uint32_t>> stacks;  ///< Innermost first.
  std::vector<Action> actions;
  std::map<std::int64_t, std::int64_t> reserved;  ///< By device, at the end.
};

/// `Node` is a value of an unpickled tree, as for a Flight Recorder dump, that has an `identity`.
template <typename Node>
class SnapshotWalk {
 public:
  /// A pickle can name one value many times over, so the work is bounded by the file's size.
  explicit SnapshotWalk(std::size_t file_bytes) : visits_left_(file_bytes) {}

  Snapshot run(const Node& root) && {
    each(root["segments"], [this](const Node& segment) { add_segment(segment); });
    std::int64_t device = 0;
    each(root["device_traces"], [&](const Node& actions) {
      each(actions, [&](const Node& action) { add_action(device, action); });
      ++device;
    });
    return std::move(snapshot_);
  }

 private:
  using enum Snapshot::Kind;
  static constexpr std::int64_t kLargestSize = std::int64_t{1} << 40U;

  void spend(std::size_t visits) {
    if (visits > visits_left_)
      throw json::BadInput("the snapshot repeats its values without end", "Dump it again");
    visits_left_ -= visits;
  }

  void each(const Node& list, const auto& visit) {
    list.each([&](const std::string& key, const Node& item) {
      spend(1 + key.size());
      visit(item);
    });
  }

  std::string text_of(const Node& node) {
    constexpr std::size_t kBytesInAVisit = 64;
    std::string text = node.text();
    spend(text.size() / kBytesInAVisit);
    return text;
  }

  static std::int64_t size_in(const Node& node) {
    return std::clamp<std::int64_t>(node.integer().value_or(0), 0, kLargestSize);
  }

  /// torch reuses the same list and frame objects, so both are cached by their identity.
  std::uint32_t stack_of(const Node& frames) {
    const auto [known, is_new] = stacks_.try_emplace(frames.identity(), snapshot_.stacks.size());
    if (!is_new) return known->second;
    std::vector<std::uint32_t> stack;
    each(frames, [&](const Node& frame) {
      const auto [position, is_unseen] =
          frames_.try_emplace(frame.identity(), snapshot_.frames.size());
      if (is_unseen) {
        snapshot_.frames.push_back({trace::Category::kFunction, text_of(frame["name"]),
                                    text_of(frame["filename"]),
                                    static_cast<std::uint32_t>(size_in(frame["line"]))});
      }
      stack.push_back(position->second);
    });
    snapshot_.stacks.push_back(std::move(stack));
    return known->second;
  }

  void add_segment(const Node& segment) {
    const std::int64_t device = segment["device"].integer().value_or(0);
    snapshot_.reserved[device] += size_in(segment["total_size"]);
    auto address = static_cast<std::uint64_t>(segment["address"].integer().value_or(0));
    each(segment["blocks"], [&](const Node& block) {
      // torch 2.0 gives a block no address, and keeps its frames in a `history`.
      if (const auto own = block["address"].integer()) address = static_cast<std::uint64_t>(*own);
      const std::int64_t size = size_in(block["size"]);
      if (text_of(block["state"]) == "active_allocated") {
        const std::int64_t requested = size_in(block["requested_size"]);
        std::uint32_t stack = stack_of(block["frames"]);
        each(block["history"], [&](const Node& past) { stack = stack_of(past["frames"]); });
        snapshot_.actions.push_back(
            {kLiving, device, address, requested != 0 ? requested : size, 0, stack});
      }
      address += size;
    });
  }

  void add_action(std::int64_t device, const Node& node) {
    const std::string what = text_of(node["action"]);
    Snapshot::Action action{kAllocation, device,
                            static_cast<std::uint64_t>(node["addr"].integer().value_or(0)),
                            size_in(node["size"]), node["time_us"].integer().value_or(0)};
    if (what == "alloc") {
      action.stack = stack_of(node["frames"]);
    } else if (what.starts_with("free")) {
      action.kind = kRelease;
    } else if (what.starts_with("segment_")) {
      action.kind = kReservation;
      if (what == "segment_free" || what == "segment_unmap") action.bytes = -action.bytes;
    } else if (what == "oom") {
      action.kind = kRefusal;
    } else {
      return;
    }
    snapshot_.actions.push_back(action);
  }

  std::size_t visits_left_;
  Snapshot snapshot_;
  std::unordered_map<const void*, std::uint32_t> stacks_;
  std::unordered_map<const void*, std::uint32_t> frames_;
};

/// Python's own unpickler, with every global refused. The bindings set it. Throws `BadInput`.
inline Snapshot (*unpickle)(std::string_view bytes) = nullptr;

bool is_snapshot(json::Stream& stream);
std::unique_ptr<trace::Part> read_snapshot(json::Stream& stream, std::string_view file_name);

}  // namespace tracewick::readers::memory
