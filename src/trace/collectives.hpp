#pragma once

// The calls in which a process talked to other ranks, as that process alone saw them.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/fields.hpp"
#include "trace/members.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

enum class CollectiveKind : std::uint8_t {
  kOther,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kBarrier,
  kSend,
  kReceive,
};

constexpr std::string_view label_of(CollectiveKind kind) {
  constexpr auto kLabels = std::to_array<std::string_view>(
      {"other", "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce",
       "gather", "scatter", "barrier", "send", "recv"});
  return kLabels[static_cast<std::size_t>(kind)];
}

constexpr bool is_point_to_point(CollectiveKind kind) {
  return kind == CollectiveKind::kSend || kind == CollectiveKind::kReceive;
}

/// Whether no rank can finish such a collective before every rank has begun it.
constexpr bool holds_everyone(CollectiveKind kind, std::optional<std::int64_t> bytes) {
  using enum CollectiveKind;
  // An all_to_all is not among them: a rank need not wait for one that sends it nothing.
  const bool needs_all = kind == kAllReduce || kind == kAllGather || kind == kReduceScatter;
  return kind == kBarrier || (needs_all && bytes != 0);
}

/// The members of one group agree on its name, generation and ranks.
struct Group {
  std::string name;  ///< torch's, such as `0` for the default group; empty if unknown.
  /// How many groups had this name before. torch reuses a name after its group is destroyed.
  std::uint32_t generation = 0;
  std::string backend;  ///< `gloo`, `nccl`, ...; empty if unknown.
  Members ranks;        ///< Empty if unknown.

  friend auto operator<=>(const Group&, const Group&) = default;
  TRACEWICK_FIELDS(name, generation, backend, ranks)
};

/// What is known of a call that returned at once and left its work to a queue, as NCCL's do.
enum class Completion : std::uint8_t {
  kUnknown,
  kPending,
  kRunning,  ///< Pending, and known to have reached the front of its queue.
  kDone,
};

constexpr std::string_view label_of(Completion completion) {
  constexpr auto kLabels =
      std::to_array<std::string_view>({"unknown", "pending", "running", "done"});
  return kLabels[static_cast<std::size_t>(completion)];
}

struct Collective {
  CollectiveKind kind = CollectiveKind::kOther;
  std::uint32_t group = 0;  ///< A position in `Communication::groups`.
  /// Counts up within the group. Sends and receives have a count for each direction, peer and tag.
  std::optional<std::int64_t> sequence;
  std::optional<std::int64_t> input_bytes;  ///< Summed over this rank's tensors.
  std::optional<std::int64_t> output_bytes;
  std::optional<std::int64_t> peer;  ///< The global rank of the root, or of the other end.
  std::int64_t tag = 0;
  std::int64_t tid = 0;  ///< The thread that issued it.
  Interval call;         ///< The call on that thread. It may cover only the enqueueing.
  /// When the back end started and finished the work. For work on a device, readers leave both
  /// empty, and the kernels launched during `call` supply them.
  std::optional<Nanos> start;
  std::optional<Nanos> end;
  bool on_device = false;
  bool failed = false;  ///< It ended with an error, such as a time-out or a lost peer.
  Completion completion = Completion::kUnknown;
  /// When the back end reported success or failure. NCCL's watchdog is up to 1 s late.
  std::optional<Nanos> completed;
  TRACEWICK_FIELDS(kind, group, sequence, input_bytes, output_bytes, peer, tag, tid, call, start,
                   end, on_device, failed, completion, completed)

  [[nodiscard]] bool is_pending() const {
    return completion == Completion::kPending || completion == Completion::kRunning;
  }
};

/// What a Flight Recorder dump says of a group beside its calls.
struct GroupState {
  std::uint32_t group = 0;
  /// The number of the group's last call, if all have completed. It may count sends and receives
  /// instead.
  std::optional<std::int64_t> last_completed;
  std::string caller;  ///< The user's line that issued its oldest pending call.
  TRACEWICK_FIELDS(group, last_completed, caller)
};

struct Communication {
  std::vector<Group> groups;
  std::vector<Collective> collectives;  ///< By the start of their call. The oldest may be lost.
  /// Earlier calls were overwritten, except those that a snapshot kept or that had not ended.
  Nanos complete_from = kAllTime.start;
  /// When the loop was blocked on a call on the host, as the recorder saw it. In order.
  std::vector<Interval> blocked;
  /// The data is a Flight Recorder dump, which shows one moment whose time is not known.
  bool is_dump = false;
  std::vector<GroupState> states;
  TRACEWICK_FIELDS(groups, collectives, complete_from, blocked, is_dump, states)

  /// Whether the process has moved on from `open`: a later call has completed while `open` is
  /// pending. This happens to a receive that was posted ahead, or to a listening thread's call.
  [[nodiscard]] bool has_gone_on_from(const Collective& open) const {
    return std::ranges::any_of(collectives, [&](const Collective& call) {
      return call.completion == Completion::kDone && call.call.start > open.call.start &&
             (is_point_to_point(open.kind) || call.tid != open.tid);
    });
  }
};

}  // namespace tracewick::trace
