#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "readers/imported/draft.hpp"
#include "readers/nsys/database.hpp"

namespace tracewick::readers::nsys {

/// The processes that run kernels or graphs.
struct KernelOwners {
  std::map<std::int64_t, std::int64_t> devices;  ///< By pid: the device of its first kernel.
  std::set<std::int64_t> communicating;
  trace::Interval time = imported::kNoTime;

  void add(std::int64_t pid, std::int64_t device, trace::Interval when, bool communicates) {
    devices.try_emplace(pid, device);
    if (communicates) communicating.insert(pid);
    imported::widen(time, when);
  }
};

/// Scans only a few columns of the kernels. Also fills in each pid's range of correlation ids.
KernelOwners kernel_owners(Database& database, std::map<std::int64_t, trace::Interval>& launch_ids);

/// The processes of an export that are ranks: those that run a collective's kernels, or if none
/// does, those that run any.
struct Workers {
  struct Worker {
    std::int64_t device = 0;
    std::int64_t pid = 0;
    std::optional<std::int64_t> rank;  ///< If MPI or the file's name tells.
    friend auto operator<=>(const Worker&, const Worker&) = default;
  };

  Workers(Database& database, KernelOwners owners, std::string_view file_name);

  std::vector<Worker> list;  ///< By device.
  bool may_communicate = false;
  trace::Interval time = imported::kNoTime;  ///< When their kernels ran, from the session's start.
};

}  // namespace tracewick::readers::nsys
