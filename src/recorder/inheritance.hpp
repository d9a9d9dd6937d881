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
  /// Unmaps the parent's chunks, which count against the job's limits. No store may be under way.
  void release_memory() noexcept;
  /// If the child is not recorded, counts that in the parent's file, the only one that it can
  /// reach.
  void settle(bool is_recorded) noexcept;

 private:
  TraceFile* file_ = nullptr;
  void* header_ = nullptr;  ///< A second mapping of the parent's header.
  std::ptrdiff_t count_offset_ = 0;
};

}  // namespace tracewick::recorder
