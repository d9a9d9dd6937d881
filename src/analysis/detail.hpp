#pragma once

// For which times, and which names, a trace holds every event.

#include <vector>

#include "analysis/table.hpp"
#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// The times in which a track was neither overwritten nor paused, and had its operators.
class Detail {
 public:
  Detail() = default;
  Detail(const trace::Process& process, const trace::Track& track);

  [[nodiscard]] bool covers(trace::Interval time) const { return within(time) == time.length(); }
  /// How much of `time` it covers.
  [[nodiscard]] trace::Nanos within(trace::Interval time) const {
    return stretches_.size() == 1 ? stretches_.front().shared_with(time) : search(time);
  }

 private:
  [[nodiscard]] trace::Nanos search(trace::Interval time) const;

  std::vector<trace::Interval> stretches_;  ///< In order, and apart.
};

/// Whether calls of any function, or any operator, may be missing from a process's totals.
struct Shortfall {
  bool functions = false;
  bool operators = false;
  bool others = false;
};

Shortfall shortfall_of(const trace::Part& part, const trace::Process& process);

/// The tables `gaps` and `snapshots`.
class OmissionTables {
 public:
  void add(const trace::Process& process);
  void merge(OmissionTables&& other);
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  Table gaps_{"gaps", {"pid", "rank", "kind", "count", "total_ns", "recording_ns"}};
  Table snapshots_{"snapshots", {"pid", "rank", "reason", "start_ns", "duration_ns", "held_ns"}};
};

}  // namespace tracewick::analysis
