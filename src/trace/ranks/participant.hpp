#pragma once

// What the cross-rank analyses keep of a process. It is plain data, and refers to no `Part`.

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::trace::ranks {

inline constexpr std::int64_t kUnknown = std::numeric_limits<std::int64_t>::min();
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// A compact copy of a `Collective`.
struct Call {
  Nanos start = kUnknown;
  Nanos end = kUnknown;  ///< Known only if `start` is.
  /// How long after `start` the rank went on working before it blocked on this call.
  Nanos worked = 0;
  std::int64_t sequence = kUnknown;
  std::int64_t bytes = kUnknown;  ///< The size that bandwidth is measured by.
  std::int32_t peer = -1;
  std::int32_t tag = 0;
  std::uint32_t group = 0;
  std::uint32_t step = kNone;  ///< The position of the step that issued it.
  CollectiveKind kind = CollectiveKind::kOther;
  bool on_device = false;
  bool failed = false;
  /// The rank issued it without having waited for its previous call, as DDP does with its buckets.
  bool joins_previous = false;
  TRACEWICK_FIELDS(start, end, worked, sequence, bytes, peer, tag, group, step, kind, on_device,
                   failed, joins_previous)

  [[nodiscard]] bool succeeded() const { return end != kUnknown && !failed; }
};

/// A `Group` in a form whose size does not grow with the job.
struct GroupKey {
  std::string name;
  std::uint32_t generation = 0;
  std::string backend;
  std::string ranks;  ///< A `rank_list`.
  std::uint32_t size = 0;

  friend auto operator<=>(const GroupKey&, const GroupKey&) = default;
  TRACEWICK_FIELDS(name, generation, backend, ranks, size)
};

struct Participant {
  std::uint32_t part = 0;      ///< The part's position in the trace. `Job` sets it.
  std::uint32_t position = 0;  ///< Among the part's processes.
  ProcessId id{};
  std::int64_t pid = 0;
  std::optional<std::int64_t> rank;
  std::string host;
  std::string clock;
  ProcessState state = ProcessState::kUnknown;
  Interval life;
  Nanos events_from = 0;  ///< Earlier events of the loop's thread were overwritten.
  /// Recording began before the process made its groups, so its sequence numbers count from each
  /// group's first call.
  bool counts_from_first = false;
  /// Earlier calls, or the kernels that time them, may be missing.
  Nanos calls_from = kAllTime.start;
  Steps steps;  ///< Empty if it made no call.
  std::vector<GroupKey> groups;
  std::vector<Call> calls;  ///< One for each of the process's collectives, in their order.
  TRACEWICK_FIELDS(part, position, id, pid, rank, host, clock, state, life, events_from,
                   counts_from_first, calls_from, steps, groups, calls)
};

Participant participant_of(const Process& process, std::uint32_t position);
/// The size that bandwidth is measured by, or `kUnknown`.
std::int64_t size_of(const Collective& collective, std::int64_t group_size);
/// One for each process.
std::vector<Participant> participants_of(const Part& part);

}  // namespace tracewick::trace::ranks
