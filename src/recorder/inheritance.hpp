#pragma once

#include <cstddef>
#include <cstdint>

#include "recorder/recording.hpp"

namespace tracewick::recorder {

/// What a forked child has of its parent's recording, until it begins its own.
class Inheritance {
 public:
  /// Right after the fork: cuts the child off from the parent's file. `parents` must never be
  /// destroyed.
  void take(Recording& parents) noexcept;
  /// Once no store can be under way. The space counts against the job's limits.
  void release_memory() noexcept;
  /// A child that is not recorded says so in its parent's file, the only one that it can reach.
  void settle(bool is_recorded) noexcept;

 private:
  TraceFile* file_ = nullptr;
  void* header_ = nullptr;  ///< A second mapping of the parent's.
  std::ptrdiff_t count_offset_ = 0;
};

}  // namespace tracewick::recorder
