#pragma once

#include <string>
#include <vector>

#include "analysis/memory/holder_place.hpp"

namespace tracewick::analysis {

/// The most that torch's allocator held on one device.
struct MemoryRow {
  Owner owner;
  std::string device;
  std::int64_t peak_bytes = 0;
  Moment peak_at_ns;
  bool relative = false;
  Number peak_step;
  Text peak_phase;
  Number reserved_bytes, refused_bytes, unused_bytes;
  TRACEWICK_FIELDS(owner, device, peak_bytes, peak_at_ns, relative, peak_step, peak_phase,
                   reserved_bytes, refused_bytes, unused_bytes)
};

struct MemoryHolderRow {
  Owner owner;
  std::string device, when;
  HolderPlace place;
  std::int64_t bytes = 0;
  Number blocks, first_step, last_step;  ///< The steps that allocated the oldest and the newest.
  trace::Phase phase{};
  bool earlier = false;
  std::string callers;  ///< Of `place`, outermost first, one on each line.
  TRACEWICK_FIELDS(owner, device, when, place, bytes, blocks, first_step, last_step, phase, earlier,
                   callers)
};

struct MemoryLevelRow {
  Owner owner;
  std::string device;
  Moment start_ns;
  std::int64_t parameter_bytes = 0, gradient_bytes = 0, optimizer_bytes = 0, activation_bytes = 0,
               other_bytes = 0;
  TRACEWICK_FIELDS(owner, device, start_ns, parameter_bytes, gradient_bytes, optimizer_bytes,
                   activation_bytes, other_bytes)
};

/// Torch's allocator on one GPU, in one row of the history.
struct GpuMemoryRow {
  Owner owner;
  std::string device;
  Number first_step;
  std::int64_t steps = 0;
  Moment start_ns;
  std::int64_t allocated_bytes = 0, reserved_bytes = 0, peak_bytes = 0, retries = 0;
  Number capacity_bytes;
  TRACEWICK_FIELDS(owner, device, first_step, steps, start_ns, allocated_bytes, reserved_bytes,
                   peak_bytes, retries, capacity_bytes)
};

/// How much memory tensors take, and what holds it.
struct Memory {
  std::vector<MemoryRow> peaks;
  std::vector<MemoryHolderRow> holders;
  std::vector<MemoryLevelRow> levels;
  std::vector<GpuMemoryRow> gpus;
  TRACEWICK_FIELDS(peaks, holders, levels, gpus)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
