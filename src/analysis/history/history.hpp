#pragma once

#include <optional>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// One rank's time in collectives, in one row of its history.
struct RankWaits {
  Nanos wait = 0;
  Nanos transfer = 0;
  Nanos late = 0;
  /// The calls themselves were overwritten, so these follow from each rank's sums.
  bool is_estimated = false;
  TRACEWICK_FIELDS(wait, transfer, late, is_estimated)
};

/// Each process's whole run, and where its pace changed.
struct History {
  struct Process {
    Owner owner;
    Stretches stretches;
    std::vector<std::optional<RankWaits>> waits;  ///< By row, once the ranks have been compared.
    TRACEWICK_FIELDS(owner, stretches, waits)
  };

  std::vector<Process> processes;
  std::vector<ChangeRow> changes;
  bool is_brief = false;
  TRACEWICK_FIELDS(processes, changes, is_brief)

  void add(const Input& input);
  /// Does nothing. The tables need the waits between ranks, so `ranks::Summary` calls `add_tables`.
  void finish(Tables& /*tables*/) const {}
  void add_tables(Tables& tables) const;
};

}  // namespace tracewick::analysis
