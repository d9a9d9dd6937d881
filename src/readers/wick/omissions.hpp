#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "format/estimates.hpp"
#include "format/retention.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/omissions.hpp"

namespace tracewick::readers::wick {

class NameMap;

/// Gathers the records of totals, estimates, mutings, modes and snapshots.
class OmissionRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  /// Gaps and snapshots. `offset` is added to the monotonic clock.
  [[nodiscard]] trace::Omissions resolve(const ClockMap& clock, trace::Nanos offset,
                                         format::Ticks process_end) const;
  /// Adds the totals, estimates and mutings.
  void resolve_names(const NameMap& ids, const trace::Names& names, long double nanos_per_tick,
                     trace::Omissions& into) const;
  /// For `trace::EventCosts`.
  [[nodiscard]] std::vector<std::string> cheap_calls(const NameMap& ids,
                                                     const trace::Names& names) const;

 private:
  using TotalsByName = std::vector<std::pair<format::NameId, format::NameTotals>>;
  TotalsByName* table_for(unsigned type);
  static void add_totals(std::string_view payload, TotalsByName& table);

  TotalsByName totals_;
  TotalsByName costs_;
  TotalsByName in_steps_;
  TotalsByName on_device_;
  std::vector<format::NameEstimate> estimates_;
  std::vector<format::NameId> muted_;
  std::vector<format::NameId> cheap_;
  std::vector<format::Mode> modes_;
  std::vector<trace::Snapshot> snapshots_;
};

}  // namespace tracewick::readers::wick
