#pragma once

#include <algorithm>
#include <chrono>

namespace tracewick::recorder {

inline double as_number(std::chrono::nanoseconds time) { return static_cast<double>(time.count()); }

/// A token bucket that switches a source on for windows of time, and keeps it off until each
/// window's cost is repaid. In a job with steps, a window is whole steps. Costs are in nanoseconds.
class DetailCredit {
 public:
  using Time = std::chrono::nanoseconds;

  /// Credit accrues at `share` of the elapsed time: 0.01 earns 10 ms a second.
  DetailCredit(double share, Time now) : share_(share), paid_to_(now) {}

  void charge(double cost);
  /// Charges a cost that is reported late. Such costs are then prepaid, at their latest rate.
  void charge_late(double cost);
  void end_step(Time now);
  void pass_time(Time now);
  /// While this is set, the source stays on whatever the debt.
  void insist(bool on) { is_insisted_on_ = on; }
  void forgive() { credit_ = std::max(credit_, 0.0); }

  [[nodiscard]] bool is_on() const { return is_on_ || is_insisted_on_; }
  /// Whether the debt is larger than a window may run up.
  [[nodiscard]] bool is_in_debt() const;
  /// The time over which a budget is averaged. It spans whole steps, with their waits.
  [[nodiscard]] Time horizon() const;

 private:
  void earn(Time now);
  void switch_to(bool on);
  /// The credit that is needed to open a window.
  [[nodiscard]] double savings() const;

  double share_;
  Time paid_to_;
  double credit_ = 0;
  bool is_on_ = true;
  bool is_insisted_on_ = false;

  Time last_step_end_{0};
  Time last_step_{0};
  /// The cost of the shortest window (one or two steps), or its cost so far if it was cut short.
  double least_cost_ = 0;
  double window_cost_ = 0;
  int steps_in_window_ = 0;

  bool has_late_costs_ = false;
  double late_cost_ = 0;  // This and `late_time_` cover only the recent past.
  double late_time_ = 0;
  double late_rate_ = 0;
  double paid_ahead_ = 0;
};

}  // namespace tracewick::recorder
