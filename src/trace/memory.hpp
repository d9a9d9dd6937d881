#pragma once

// The memory of a process: its totals over time, and which code holds its tensors.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/allocation_site.hpp"
#include "trace/samples.hpp"

namespace tracewick::trace {

std::string_view label_of(HolderCategory category);
std::string_view label_of(Phase phase);

inline constexpr std::size_t kHolderCategories = 5;

/// The figures of torch's allocator on one GPU. Each is the highest sample.
struct GpuMemory {
  std::int64_t device = 0;
  std::int64_t allocated = 0;
  std::int64_t reserved = 0;
  std::int64_t peak = 0;  ///< This and `retries` count from the job's start or its own last reset.
  std::int64_t retries = 0;
  std::int64_t capacity = 0;  ///< 0 if unknown.
  TRACEWICK_FIELDS(device, allocated, reserved, peak, retries, capacity)
};

/// The memory figures of one row of the history. Each is 0 if it is not known.
struct MemoryFigures {
  std::int64_t limit = 0;  ///< The cgroup's limit.
  std::int64_t free = 0;   ///< The least free memory, under that limit or on the machine.
  /// The peak anonymous memory of the process and its descendants. Shared pages count once.
  std::int64_t with_workers = 0;
  std::int64_t mapped = 0;  ///< The peak size of its private mappings, touched or not.
  std::vector<GpuMemory> gpus;
  TRACEWICK_FIELDS(limit, free, with_workers, mapped, gpus)

  /// Merges `more` in, keeping the highest of each figure and the lowest `free`.
  void cover(const MemoryFigures& more);
  void mend();
};

/// A set of live blocks. Step -1 means before the loop.
struct Held {
  std::int64_t bytes = 0;
  std::int64_t blocks = 0;
  std::int64_t birth_steps = 0;  ///< How many steps allocated any of them, or 0 if that is unknown.
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
};

/// All blocks with one allocation site and one category. Names are positions in `Memory::names`.
struct Holder {
  std::vector<SiteFrame> frames;  ///< The user's, outermost first.
  std::optional<std::uint32_t> module;
  std::optional<std::uint32_t> operation;
  HolderCategory category = HolderCategory::kOther;
  Phase phase = Phase::kOther;
  bool is_earlier = false;  ///< It stands for everything allocated before the trace began.
  Held at_peak;
  Held at_end;
  /// The last size of a block that was replaced by a larger one again and again, or 0.
  std::int64_t swollen = 0;
  std::int64_t swelling_per_step = 0;
  /// If not 0, `operation` names a variable that holds autograd's graphs of this many steps.
  std::int64_t graph_steps = 0;
};

/// The moment of highest use among some consecutive allocations.
struct MemoryLevel {
  Nanos time = 0;
  std::vector<std::int64_t> bytes;  ///< By category.
};

/// All tensors on one device. For the devices `python` and `numpy`, a sample of those heaps.
struct MemoryAccount {
  std::string device;
  bool is_relative = false;  ///< It lacks what was allocated before the trace began.
  /// If not 0, the account covers only the allocations of this many steps, while memory grew.
  std::int64_t sampled_steps = 0;
  Nanos step_time = 0;  ///< If not 0, the process has no steps, and this much time counts as one.
  std::int64_t peak = 0;
  Nanos peak_time = 0;
  std::int64_t peak_step = -1;
  Phase peak_phase = Phase::kOther;
  // These three are 0 unless the file tells.
  std::int64_t most_reserved = 0;
  std::int64_t refused = 0;  ///< The last request that the allocator could not meet.
  std::int64_t unused = 0;   ///< What it had reserved but not used at that time.
  std::vector<Holder> holders;
  std::vector<MemoryLevel> levels;
};

struct Memory {
  std::vector<Name> names;
  std::vector<MemoryAccount> accounts;

  /// Repairs values read from a file, so that the invariants above hold.
  void mend();
};

}  // namespace tracewick::trace
