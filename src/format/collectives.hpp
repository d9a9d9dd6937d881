#pragma once

// The records about groups of ranks and their collectives. See format/records.hpp for the framing.

#include <cstddef>
#include <cstdint>

#include "format/file.hpp"

namespace tracewick::format {

/// The values are those of `tw_collective_kind` and `trace::CollectiveKind`.
enum class CollectiveKind : std::uint8_t { kOther = 0, kSend = 10, kReceive = 11 };

enum class CollectiveEvent : std::uint8_t { kReturned = 0, kStarted = 1, kEnded = 2, kFailed = 3 };

inline constexpr std::int32_t kNotKnown = -1;
inline constexpr std::size_t kMostRunsInRecord = 1000;
/// A chunk opens with at most this many earlier calls. With their progress they fill under half.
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
  std::int32_t peer;  ///< Its position in the group.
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

/// A thread stood still until a collective on the host had ended.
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
