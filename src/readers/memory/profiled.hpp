#pragma once

// The allocations in a trace of torch.profiler with `profile_memory`.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::readers::memory {

struct ProfiledChange {
  trace::Nanos time = 0;
  std::uint64_t address = 0;
  std::int64_t bytes = 0;      ///< Negative for a release.
  std::int64_t allocated = 0;  ///< This and `reserved` are the device's new totals, or -1.
  std::int64_t reserved = 0;
  std::uint32_t track = 0;
  trace::NameId counter = 0;  ///< Its name tells the device.
};

/// Finds what holds the process's memory. `changes` come from its threads, in file order.
trace::Memory holders_of(const trace::Part& part, const trace::Process& process,
                         std::vector<ProfiledChange> changes);

}  // namespace tracewick::readers::memory
