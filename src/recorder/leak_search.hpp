#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include "recorder/allocation_log.hpp"
#include "recorder/governor.hpp"
#include "recorder/growth_watch.hpp"
#include "recorder/heap_log.hpp"

namespace tracewick::recorder {

/// Follows allocations for a while each time that memory has grown. Call it with no other lock
/// held, since it switches the sources of allocations on and off.
class LeakSearch {
 public:
  LeakSearch(AllocationLog& tensors, HeapLog& heap, Governor& governor)
      : tensors_(tensors), heap_(heap), governor_(governor) {}

  void end_step(std::int64_t number, std::int64_t bytes_in_use);
  /// Until there are steps, time stands in for them. Growth during start-up is not a leak.
  void pass_time(std::int64_t bytes_in_use, bool is_starting_up);

 private:
  void advance(std::int64_t steps, std::int64_t bytes_in_use);
  void set_sampling(bool on);
  /// Following all allocations cannot be paused, so it ends for good if it exceeds the budget.
  /// Without `may_end`, the debt is forgiven instead.
  void keep_to_budget(bool may_end);

  AllocationLog& tensors_;
  HeapLog& heap_;
  Governor& governor_;
  std::mutex mutex_;
  GrowthWatch growth_;
  bool has_steps_ = false;
  bool is_sampling_ = false;
  std::int64_t time_step_ = 0;
  std::chrono::nanoseconds started_up_ = read_clock(CLOCK_MONOTONIC);
};

}  // namespace tracewick::recorder
