#pragma once

// The records about groups of ranks and their collectives. See format/records.hpp for the framing.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "format/file.hpp"

namespace tracewick::format {

/// The values are those of `tw_collective_kind` and `trace::CollectiveKind`.
enum class CollectiveKind : std::uint8_t { kOther = 0, kSend = 10, kReceive = 11 };

/// As `tw_collective_event` in recorder/api.h.
enum class CollectiveEvent : std::uint8_t {
  kReturned = 0,
  kStarted = 1,
  kEnded = 2,
  kFailed = 3,
  kPending = 4,
  kCompleted = 5,
  kAbandoned = 6,
};

/// Picks the host's or the device's back end from a list such as `cpu:gloo,cuda:nccl`.
constexpr std::string_view backend_for(std::string_view backends, bool device) {
  std::string_view chosen;
  while (!backends.empty()) {
    const std::string_view entry = backends.substr(0, backends.find(','));
    backends.remove_prefix(std::min(backends.size(), entry.size() + 1));
    const std::string_view backend = entry.substr(entry.find(':') + 1);
    if (entry.starts_with("cpu:") != device) return backend;
    if (chosen.empty()) chosen = backend;
  }
  return chosen;
}

/// Whether a back end does its work on threads of the host, and tells when each piece runs.
constexpr bool queues_on_host(std::string_view backend, bool has_device_tensors) {
  return backend == "gloo" || backend == "mpi" || (backend.empty() && !has_device_tensors);
}

inline constexpr std::int32_t kNotKnown = -1;
inline constexpr std::size_t kMostRunsInRecord = 1000;
/// A chunk opens with at most this many earlier calls. With their progress records, they fill less
/// than half of it.
inline constexpr std::size_t kMostRepeatedCalls = 120;

#pragma pack(push, 1)

/// Followed by its name, a zero byte and its back ends, such as `cpu:gloo,cuda:nccl`.
struct Group {
  static constexpr unsigned kType = 18;
  std::uint32_t id;
  std::uint32_t generation;
};

/// `count` global ranks: `first`, `first + stride`, and so on.
struct RankRun {
  std::int32_t first;
  std::int32_t stride;
  std::uint32_t count;
};

/// Followed by `RankRun`s, which are added to the group's members.
struct Members {
  static constexpr unsigned kType = 19;
  std::uint32_t group;
};

struct Collective {
  static constexpr unsigned kType = 20;
  Ticks time;
  std::uint64_t id;
  std::int64_t sequence;
  std::int64_t input_bytes;
  std::int64_t output_bytes;
  std::uint32_t group;
  std::int32_t peer;  ///< The peer's position in the group.
  std::int32_t tag;
  std::uint32_t tid;
  CollectiveKind kind;
  std::uint8_t has_device_tensors;
};

struct CollectiveProgress {
  static constexpr unsigned kType = 21;
  Ticks time;
  std::uint64_t id;
  CollectiveEvent event;
};

/// A thread was blocked until a collective on the host ended.
struct Blocked {
  static constexpr unsigned kType = 23;
  Ticks start;
  Ticks end;
  std::uint32_t tid;
};

#pragma pack(pop)

static_assert(sizeof(Group) == 8 && sizeof(RankRun) == 12 && sizeof(Collective) == 58 &&
              sizeof(CollectiveProgress) == 17);

}  // namespace tracewick::format
