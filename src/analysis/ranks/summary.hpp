#pragma once

#include <vector>

#include "analysis/ranks/stragglers.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"
#include "trace/ranks/participant.hpp"

namespace tracewick::analysis::ranks {

/// The work across ranks. docs/ranks.md defines the figures.
class Summary {
 public:
  void add(const trace::Part& part) { parts_.push_back(trace::ranks::participants_of(part)); }
  void add_unreadable() { parts_.emplace_back(); }
  /// Parts must be joined in the trace's order, and none left out.
  void merge(Summary&& other);
  [[nodiscard]] const std::vector<std::vector<Participant>>& parts() const { return parts_; }

  /// Adds `stragglers`, `rank_waits`, `collectives`, `groups`, `collective_mismatches` and
  /// `clocks`. Comes last, because it puts the points in time of the other tables on one clock.
  void finish(Tables& tables, const Ask& ask) &&;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 1;

  std::vector<std::vector<Participant>> parts_;
};

}  // namespace tracewick::analysis::ranks
