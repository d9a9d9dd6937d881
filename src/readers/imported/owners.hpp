#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "readers/imported/draft.hpp"

namespace tracewick::readers::imported {

/// Where a raw track belongs in the model.
struct Owner {
  std::int64_t pid = 0;  ///< Of the host process.
  std::optional<std::int64_t> rank;
  trace::TrackKind kind = trace::TrackKind::kThread;
  std::int64_t device = 0;
};

/// Returns an owner for each raw track. Files show devices and the profiler's overhead as separate
/// processes; these are assigned to the host process that launched their work. The draft's rows
/// must be sealed.
std::vector<Owner> find_owners(const Draft& draft);

}  // namespace tracewick::readers::imported
