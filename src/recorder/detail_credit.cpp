#include "recorder/detail_credit.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using Time = DetailCredit::Time;

constexpr Time kShortestHorizon = 50ms;
constexpr Time kLongestHorizon = 10s;
/// Twice the time for which a GPU's records are held back.
constexpr Time kHorizonOfLateCosts = 200ms;
/// A larger debt closes the window even in the middle of a step.
constexpr Time kMostDebt = 25ms;
constexpr double kMarginOfSavings = 1.5;

}  // namespace

Time DetailCredit::horizon() const {
  return std::clamp(2 * last_step_, has_late_costs_ ? kHorizonOfLateCosts : kShortestHorizon,
                    kLongestHorizon);
}

bool DetailCredit::is_in_debt() const { return -credit_ > as_number(kMostDebt); }

double DetailCredit::savings() const {
  return std::max(0.0, (kMarginOfSavings * least_cost_) - as_number(kMostDebt));
}

void DetailCredit::charge(double cost) {
  credit_ -= cost;
  if (is_on_) window_cost_ += cost;
}

void DetailCredit::charge_late(double cost) {
  has_late_costs_ = true;
  late_cost_ += cost;
  const double covered = std::min(cost, paid_ahead_);
  paid_ahead_ -= covered;
  credit_ -= cost - covered;
  if (late_time_ > 0) late_rate_ = std::min(1.0, late_cost_ / late_time_);
}

void DetailCredit::earn(Time now) {
  const double time = as_number(std::max(0ns, now - paid_to_));
  paid_to_ = std::max(paid_to_, now);
  if (is_on() && has_late_costs_) {
    charge(late_rate_ * time);
    paid_ahead_ += late_rate_ * time;
    late_time_ += time;
    // Halving the sums makes older costs fade.
    if (late_time_ > 2 * as_number(horizon())) {
      for (double* const sum : {&late_cost_, &late_time_, &paid_ahead_}) *sum /= 2;
    }
    late_rate_ = std::min(late_rate_, late_cost_ / late_time_);
  }
  credit_ = std::min(credit_ + (share_ * time), std::max(savings(), share_ * as_number(horizon())));
}

void DetailCredit::switch_to(bool on) {
  if (std::exchange(is_on_, on) == on) return;
  window_cost_ = 0;
  steps_in_window_ = 0;
}

void DetailCredit::end_step(Time now) {
  const bool is_first = last_step_end_ == 0ns;
  if (!is_first) last_step_ = now - last_step_end_;
  last_step_end_ = now;
  earn(now);
  // The cost before the first step's end says nothing about a step's cost.
  if (is_first) {
    least_cost_ = 0;
    switch_to(false);
  }
  if (!is_on_) return switch_to(credit_ >= savings());
  // In a window's first step, a GPU is still at work on earlier ones that were not recorded.
  const int fewest_steps = has_late_costs_ ? 2 : 1;
  if (++steps_in_window_ == fewest_steps) least_cost_ = window_cost_;
  if (steps_in_window_ < fewest_steps) return;
  // A further step is begun only if it is likely to be recorded to its end.
  switch_to(credit_ >= std::max(0.0, (window_cost_ / steps_in_window_) - as_number(kMostDebt)));
}

void DetailCredit::pass_time(Time now) {
  earn(now);
  const bool is_stepping = last_step_end_ != 0ns && now - last_step_end_ < 2 * horizon();
  if (!is_stepping) return switch_to(credit_ >= 0);
  if (!is_on_ || !is_in_debt()) return;
  if (steps_in_window_ < 2) least_cost_ = std::max(least_cost_, window_cost_);
  switch_to(false);
}

}  // namespace tracewick::recorder
