#pragma once

#include <atomic>

#include "recorder/api.h"

namespace tracewick::recorder {

/// See `tw_set_range_switch`.
inline std::atomic<tw_range_switch> range_switch = nullptr;

/// While anything observes ranges, torch rebuilds its lists of callbacks for each node of a
/// backward pass, which costs a small model 1%. So ranges are switched off in backward passes whose
/// operators a budget leaves out. They stay on once a pass has had a range, or there is a process
/// group, whose collectives may make some.
class RangesInBackward {
 public:
  void begin_pass(bool lacks_operators) {
    ++passes_;
    const bool looks = all_passes_++ % kPassesPerCheck == 0;
    if (lacks_operators && !looks && !are_needed_) turn(false);
  }
  void end_pass() {
    if (passes_ > 0) --passes_;
    turn(true);
  }
  void note_range() {
    if (passes_.load(std::memory_order_relaxed) != 0) are_needed_ = true;
  }
  void note_group() { are_needed_ = true; }

 private:
  /// The first pass is observed in any case, and so is one in this many.
  static constexpr unsigned kPassesPerCheck = 31;

  static void turn(bool on) {
    // This flag outlives recordings, as the state of torch's callbacks outlives a fork.
    static std::atomic<bool> is_on = true;
    const tw_range_switch function = range_switch;
    if (is_on.exchange(on) != on && function != nullptr) function(on);
  }

  std::atomic<int> passes_ = 0;
  std::atomic<unsigned> all_passes_ = 0;
  std::atomic<bool> are_needed_ = false;
};

}  // namespace tracewick::recorder
