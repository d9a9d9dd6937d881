#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "readers/imported/draft.hpp"
#include "readers/nsys/database.hpp"

namespace tracewick::readers::nsys {

/// The processes of an export that are ranks: those that run a collective's kernels, or if none
/// does, those that run any.
struct Workers {
  struct Worker {
    std::int64_t device = 0;
    std::int64_t pid = 0;
    std::optional<std::int64_t> rank;  ///< If MPI or the file's name tells.
    friend auto operator<=>(const Worker&, const Worker&) = default;
  };

  Workers(Database& database, std::string_view file_name);

  std::vector<Worker> list;  ///< By device.
  bool may_communicate = false;
  trace::Interval time = imported::kNoTime;  ///< Of their kernels, from the session's start.
};

}  // namespace tracewick::readers::nsys
