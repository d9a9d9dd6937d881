#pragma once

#include <algorithm>
#include <chrono>

namespace tracewick::recorder {

inline double as_number(std::chrono::nanoseconds time) { return static_cast<double>(time.count()); }

/// Switches a source on for windows of time, and keeps it off until each has been paid for. While
/// there are steps, a window is made of whole ones. Costs are in nanoseconds.
class DetailCredit {
 public:
  using Time = std::chrono::nanoseconds;

  /// It earns `share` of the time.
  DetailCredit(double share, Time now) : share_(share), paid_to_(now) {}

  void charge(double cost);
  /// For a cost that is heard of only later. From then on it is paid ahead, at its latest rate.
  void charge_late(double cost);
  void end_step(Time now);
  void pass_time(Time now);
  /// Meanwhile it stays on, whatever the debt.
  void insist(bool on) { is_insisted_on_ = on; }
  void forgive() { credit_ = std::max(credit_, 0.0); }

  [[nodiscard]] bool is_on() const { return is_on_ || is_insisted_on_; }
  /// By more than a window may be.
  [[nodiscard]] bool is_in_debt() const;
  /// The stretch over which a budget holds. A step that is busy and then waits is judged whole.
  [[nodiscard]] Time horizon() const;

 private:
  void earn(Time now);
  void switch_to(bool on);
  /// What it saves up before it opens a window.
  [[nodiscard]] double savings() const;

  double share_;
  Time paid_to_;
  double credit_ = 0;
  bool is_on_ = true;
  bool is_insisted_on_ = false;

  Time last_step_end_{0};
  Time last_step_{0};
  /// The cost of the fewest steps that a window has, or of as much of them as it came to.
  double least_cost_ = 0;
  double window_cost_ = 0;
  int steps_in_window_ = 0;

  bool has_late_costs_ = false;
  double late_cost_ = 0;  // These two are of the recent past.
  double late_time_ = 0;
  double late_rate_ = 0;
  double paid_ahead_ = 0;
};

}  // namespace tracewick::recorder
