#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "format/history.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/history.hpp"

namespace tracewick::readers::wick {

class NameMap;

/// Gathers the records of the history.
class HistoryRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  /// `groups` has the position of each group's id. The stretches' names are still the file's ids.
  [[nodiscard]] trace::History resolve(const ClockMap& clock, format::Ticks process_end,
                                       const std::map<std::uint32_t, std::uint32_t>& groups) const;

 private:
  [[nodiscard]] std::vector<const format::StretchFigures*> rows_in_order() const;

  std::uint32_t edition_ = 0;
  std::unique_ptr<format::ProgressFigures> progress_;
  std::vector<std::pair<std::uint32_t, format::StretchFigures>> rows_;  // With their editions.
};

void resolve_names(trace::History& history, const NameMap& ids, const trace::Names& names);

}  // namespace tracewick::readers::wick
