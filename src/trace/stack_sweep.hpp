#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "trace/time.hpp"

namespace tracewick::trace {

/// Rebuilds a thread's call stack from its slices, given in track order.
///
/// Each moment belongs to the slice that began last among those running, so partial overlaps
/// (Kineto's Python frames and operators have them) count no time twice.
///
/// `Frame` has a member `end`. `Observer::spent(std::span<Frame> stack, Interval time)` is called,
/// in time order, for each interval in which `stack.back()` was the innermost frame. The optional
/// `Observer::left(frame)` is called for each frame that closes.
template <typename Frame, typename Observer>
class StackSweep {
 public:
  explicit StackSweep(Observer& observer) : observer_(observer) {}

  /// Accounts for all time before `time`, and closes the frames on top that have ended by then.
  void advance_to(Nanos time) {
    while (!stack_.empty()) {
      const Nanos end = stack_.back().end;
      const Nanos until = std::min(end, time);
      if (until > reached_) {
        observer_.spent(std::span<Frame>(stack_), Interval{reached_, until});
        reached_ = until;
      }
      if (end > time) break;
      if constexpr (requires { observer_.left(stack_.back()); }) observer_.left(stack_.back());
      stack_.pop_back();
    }
    reached_ = time;
  }

  /// Call `advance_to` with the slice's start first.
  void push(const Frame& frame) { stack_.push_back(frame); }
  void finish() { advance_to(kAllTime.end); }

  /// Outermost first. After a partial overlap, a frame below the top may have ended already.
  [[nodiscard]] std::span<const Frame> stack() const { return stack_; }

 private:
  Observer& observer_;
  std::vector<Frame> stack_;
  Nanos reached_ = kAllTime.start;
};

}  // namespace tracewick::trace
