#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string_view>

#include "format/ledger.hpp"
#include "trace/memory.hpp"

namespace tracewick::readers::wick {

/// Gathers the records of what holds memory, from a recording or from a replay of an import.
class AllocationRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  [[nodiscard]] trace::Memory resolve(
      const std::function<trace::Nanos(format::Ticks)>& time_of,
      const std::function<trace::Name(format::NameId)>& name_of) const;

  std::map<std::uint32_t, format::AccountFigures> accounts;
  std::deque<format::HolderFigures> holders;
};

}  // namespace tracewick::readers::wick
