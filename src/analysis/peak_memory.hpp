#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

struct MemoryRow {
  Owner owner;
  std::string device;
  std::int64_t peak_bytes = 0;
  Moment peak_at_ns;
  bool relative = false;
  TRACEWICK_FIELDS(owner, device, peak_bytes, peak_at_ns, relative)
};

/// The most that torch's allocators held, for each process and device.
struct PeakMemory {
  std::vector<MemoryRow> peaks;
  TRACEWICK_FIELDS(peaks)

  void add(const Input& input) {
    for (const auto& [id, peak] : input.host.peaks) {
      const trace::Role role = input.part.names.role(id);
      if (role != trace::Role::kMemoryAllocated && role != trace::Role::kMemoryGrowth) continue;
      peaks.push_back({.owner = input.owner(),
                       .device = std::string(memory_device(input.part.names[id])),
                       .peak_bytes = std::max(0LL, std::llround(peak.counter_value())),
                       .peak_at_ns = peak.start,
                       .relative = role == trace::Role::kMemoryGrowth});
    }
  }
  void finish(Tables& tables) { tables.emplace_back("memory", std::move(peaks)); }
};

}  // namespace tracewick::analysis
