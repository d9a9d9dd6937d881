#pragma once

#include <string>
#include <vector>

#include "analysis/memory/holder_place.hpp"

namespace tracewick::analysis {

/// A place whose blocks from several steps were all still alive, or whose one block kept growing.
struct MemorySurvivorRow {
  Owner owner;
  std::string device;
  HolderPlace place;
  std::int64_t bytes = 0;
  Number bytes_per_step, bytes_per_second;  ///< The second is for a process without steps.
  Number steps;
  bool sampled = false;
  bool swelling = false;
  bool ongoing = false;  ///< It was still growing when tracking ended.
  TRACEWICK_FIELDS(owner, device, place, bytes, bytes_per_step, bytes_per_second, steps, sampled,
                   swelling, ongoing)
};

/// A variable that holds autograd's graphs of several steps.
struct KeptGraphRow {
  Owner owner;
  std::string variable, name, file;
  std::uint32_t line = 0;
  TRACEWICK_FIELDS(owner, variable, name, file, line)
};

/// A device or heap whose allocations were tracked, in all steps or in a sample.
struct MemoryWatchRow {
  Owner owner;
  std::string device;
  Number sampled_steps;
  TRACEWICK_FIELDS(owner, device, sampled_steps)
};

/// What stays alive from step to step.
struct Leaks {
  std::vector<MemorySurvivorRow> survivors;
  std::vector<KeptGraphRow> graphs;
  std::vector<MemoryWatchRow> watches;
  TRACEWICK_FIELDS(survivors, graphs, watches)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
