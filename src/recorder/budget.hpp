#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "format/records.hpp"
#include "recorder/cost_meter.hpp"

namespace tracewick::recorder {

/// Decides which functions to mute and when to record operators, so that recording costs no more
/// than a share of the time. It reads no clock and takes no lock.
class Budget {
 public:
  using Time = std::chrono::nanoseconds;

  Budget(double share, Time now) : share_(share), start_(now), window_start_(now), paid_to_(now) {}

  /// Ids come in order, from 1.
  void define(format::Category category, int weight = 1) {
    names_.push_back({.weight = weight, .category = category});
  }

  /// Takes the slices that one thread began between `since` and `now`, and their prices in
  /// nanoseconds. Returns those to mute.
  std::vector<format::NameId> spend(std::span<const format::NameId> begun, Time since, Time now,
                                    Prices prices);
  /// Operators are switched between steps, so that a step has all or none.
  void end_step(Time now);
  /// Without steps, or within a very long one, they are switched at any moment.
  void pass_time(Time now);

  [[nodiscard]] bool wants_operators() const { return wants_operators_; }

 private:
  struct Name {
    double cost = 0;  ///< In the current window.
    int weight = 1;   ///< Times the price of its category.
    format::Category category = format::Category::kText;
    bool muted = false;
  };

  [[nodiscard]] Time horizon() const;
  void earn(Time now);
  std::vector<format::NameId> choose_mutings(double allowed);

  double share_;
  Time start_;
  std::vector<Name> names_{1};

  Time window_start_;
  std::vector<format::NameId> in_window_;
  double window_cost_ = 0;

  Time paid_to_;
  double operator_credit_ = 0;
  bool has_operators_ = false;
  bool wants_operators_ = true;
  Time last_step_end_{0};
  Time last_step_{0};
};

}  // namespace tracewick::recorder
