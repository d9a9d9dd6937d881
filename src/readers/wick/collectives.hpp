#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/collectives.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/collectives.hpp"

namespace tracewick::readers::wick {

/// Gathers the records of groups and collectives, which come in the order of writing.
class CollectiveRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  [[nodiscard]] format::Ticks last_time() const { return last_time_; }
  /// Call it after a chunk that a snapshot kept, since the chunks after that may be overwritten.
  void end_snapshot();

  /// Calls that never returned stop at `process_end`.
  [[nodiscard]] trace::Communication resolve(const ClockMap& clock, format::Ticks process_end,
                                             std::int64_t loop_tid, bool were_overwritten) const;
  /// The position in the resolved groups of each id that was defined.
  [[nodiscard]] std::map<std::uint32_t, std::uint32_t> positions() const;

 private:
  struct Call {
    format::Collective record{};
    format::Ticks returned = 0;
    format::Ticks started = 0;
    format::Ticks ended = 0;
    format::Ticks completed = 0;
    bool was_queued = false;  ///< Queued by a back end that reports completion.
    bool failed = false;
    bool may_have_ended_unseen = false;

    [[nodiscard]] bool is_over() const {
      if (was_queued) return completed != 0 || failed;
      return returned != 0 && (ended != 0 || (started == 0 && record.has_device_tensors != 0));
    }
  };

  [[nodiscard]] trace::Nanos complete_from(const ClockMap& clock, bool were_overwritten) const;
  [[nodiscard]] std::vector<trace::Interval> blocked_times(const ClockMap& clock,
                                                           std::int64_t tid) const;
  static void add_times(const Call& stored, std::string_view backends, ClockMap::Cursor& nanos,
                        format::Ticks process_end, trace::Collective& call);
  void add_members(std::uint32_t group, std::string_view runs);
  void add_progress(const format::CollectiveProgress& progress);
  Call* find(std::uint64_t id);

  std::map<std::uint32_t, trace::Group> groups_;  ///< `backend` lists all of a group's back ends.
  std::vector<Call> calls_;                       ///< By id.
  std::size_t in_snapshots_ = 0;                  ///< How many calls came from snapshots.
  std::vector<format::Blocked> blocked_;
  format::Ticks last_time_ = 0;
};

}  // namespace tracewick::readers::wick
