#pragma once

// The memory of a process: its totals over time, and what holds that of its tensors.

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

/// Of torch's allocator on one GPU. Each is the highest sample.
struct GpuMemory {
  std::int64_t device = 0;
  std::int64_t allocated = 0;
  std::int64_t reserved = 0;
  std::int64_t peak = 0;  ///< These two count from the job's start, or its own last reset.
  std::int64_t retries = 0;
  std::int64_t capacity = 0;  ///< Or 0.
  TRACEWICK_FIELDS(device, allocated, reserved, peak, retries, capacity)
};

/// Of one row of the history. Each number is 0 if it is not known.
struct MemoryFigures {
  std::int64_t limit = 0;  ///< The cgroup's.
  std::int64_t free = 0;   ///< The least that this limit and the machine left.
  /// The most anonymous memory of the process and its descendants, each shared page counted once.
  std::int64_t with_workers = 0;
  std::int64_t mapped = 0;  ///< The most private memory that it had mapped, touched or not.
  std::vector<GpuMemory> gpus;
  TRACEWICK_FIELDS(limit, free, with_workers, mapped, gpus)

  /// Keeps the extremes of both.
  void cover(const MemoryFigures& more);
  void mend();
};

/// Some living blocks. A step of -1 lies before the loop.
struct Held {
  std::int64_t bytes = 0;
  std::int64_t blocks = 0;
  std::int64_t birth_steps = 0;  ///< How many steps allocated any of them, or 0 if that is unknown.
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
};

/// All blocks from one place that are for one thing. Its names are positions in `Memory::names`.
struct Holder {
  std::vector<SiteFrame> frames;  ///< The user's, outermost first.
  std::optional<std::uint32_t> module;
  std::optional<std::uint32_t> operation;
  HolderCategory category = HolderCategory::kOther;
  Phase phase = Phase::kOther;
  bool is_earlier = false;  ///< It is all that was allocated before the trace began.
  Held at_peak;
  Held at_end;
  /// The last size of a block that was replaced by a larger one again and again, or 0.
  std::int64_t swollen = 0;
  std::int64_t swelling_per_step = 0;
  /// If not 0, `operation` is a variable that holds autograd's graphs of so many steps.
  std::int64_t graph_steps = 0;
};

/// The fullest moment among some consecutive allocations.
struct MemoryLevel {
  Nanos time = 0;
  std::vector<std::int64_t> bytes;  ///< By category.
};

/// All tensors of one device, or with the device `python` or `numpy` a sample of those heaps.
struct MemoryAccount {
  std::string device;
  bool is_relative = false;  ///< It lacks what was allocated before.
  /// Not 0 if it has only what was allocated in so many steps, while memory grew.
  std::int64_t sampled_steps = 0;
  Nanos step_time = 0;  ///< Not 0 if the process has no steps, and so much time counts as one.
  std::int64_t peak = 0;
  Nanos peak_time = 0;
  std::int64_t peak_step = -1;
  Phase peak_phase = Phase::kOther;
  // These three are 0 unless the file tells.
  std::int64_t most_reserved = 0;
  std::int64_t refused = 0;  ///< The last request that the allocator could not meet,
  std::int64_t unused = 0;   ///< and what it had reserved then without using it.
  std::vector<Holder> holders;
  std::vector<MemoryLevel> levels;
};

struct Memory {
  std::vector<Name> names;
  std::vector<MemoryAccount> accounts;

  /// Makes what a file states keep the promises above.
  void mend();
};

}  // namespace tracewick::trace
