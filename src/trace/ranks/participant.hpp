#pragma once

// All that the work across ranks keeps of a process. It is plain data, and refers to no part.

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::trace::ranks {

inline constexpr std::int64_t kUnknown = std::numeric_limits<std::int64_t>::min();
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// A `Collective`, in half the room.
struct Call {
  Nanos start = kUnknown;
  Nanos end = kUnknown;  ///< Known only if `start` is.
  std::int64_t sequence = kUnknown;
  std::int64_t bytes = kUnknown;  ///< The size that bandwidth is measured by.
  std::int32_t peer = -1;
  std::int32_t tag = 0;
  std::uint32_t group = 0;
  std::uint32_t step = kNone;  ///< The position of the step that issued it.
  CollectiveKind kind = CollectiveKind::kOther;
  bool on_device = false;
  bool failed = false;

  [[nodiscard]] bool succeeded() const { return end != kUnknown && !failed; }
};

/// A `Group` whose room does not grow with the job.
struct GroupKey {
  std::string name;
  std::uint32_t generation = 0;
  std::string backend;
  std::string ranks;  ///< A `rank_list`.
  std::uint32_t size = 0;

  friend auto operator<=>(const GroupKey&, const GroupKey&) = default;
};

struct Participant {
  std::uint32_t part = 0;      ///< The part's position in the trace, which the joining sets.
  std::uint32_t position = 0;  ///< Among the part's processes.
  std::int64_t pid = 0;
  std::optional<std::int64_t> rank;
  std::string host;
  std::string clock;
  ProcessState state = ProcessState::kUnknown;
  Interval life;
  Nanos events_from = 0;  ///< Earlier events of the loop's thread were overwritten.
  Steps steps;            ///< Empty if it made no call.
  std::vector<GroupKey> groups;
  std::vector<Call> calls;  ///< One for each of the process's collectives, in their order.
};

/// One for each process.
std::vector<Participant> participants_of(const Part& part);

}  // namespace tracewick::trace::ranks
