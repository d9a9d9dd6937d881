#include "recorder/budget.hpp"

#include <algorithm>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using format::Category;
using format::NameId;

/// Covers the error of the prices, and what is recorded whatever the budget.
constexpr double kPriceMargin = 1.25;
/// The part of the budget that operators get in a process that has any.
constexpr double kOperatorsPart = 0.6;
constexpr Budget::Time kShortestHorizon = 50ms;
constexpr Budget::Time kLongestHorizon = 10s;

double as_number(Budget::Time time) { return static_cast<double>(time.count()); }

}  // namespace

/// The stretch over which the budget holds. A step that is busy and then waits is judged whole.
Budget::Time Budget::horizon() const {
  return std::clamp(2 * last_step_, kShortestHorizon, kLongestHorizon);
}

std::vector<NameId> Budget::spend(std::span<const NameId> begun, Time since, Time now,
                                  Prices prices) {
  const Time window = std::max(now - window_start_, std::min(horizon(), now - start_));
  // A quiet thread reports rarely, and only a part of its calls fell into this window.
  const double part = now - since > window ? as_number(window) / as_number(now - since) : 1;
  const double call_price = kPriceMargin * prices.call * part;
  std::size_t operations = 0;
  for (const NameId id : begun) {
    Name& name = names_[id];
    if (name.category == Category::kOperator) operations += name.weight;
    const bool is_call =
        name.category == Category::kPythonCall || name.category == Category::kCCall;
    if (!is_call || name.muted || call_price == 0) continue;
    if (name.cost == 0) in_window_.push_back(id);
    name.cost += name.weight * call_price;
    window_cost_ += name.weight * call_price;
  }
  has_operators_ = has_operators_ || operations != 0;
  // Charged before earning, so that the time in which they ran pays for them.
  operator_credit_ -= kPriceMargin * prices.operation * static_cast<double>(operations);
  pass_time(now);

  const double allowed = share_ * (has_operators_ ? 1 - kOperatorsPart : 1) * as_number(window);
  // Going well below the limit saves coming back for one function after another.
  std::vector<NameId> mutings =
      window_cost_ > allowed ? choose_mutings(allowed / 2) : std::vector<NameId>{};
  if (now - window_start_ >= horizon()) {
    for (const NameId id : in_window_) names_[id].cost = 0;
    in_window_.clear();
    window_cost_ = 0;
    window_start_ = now;
  }
  return mutings;
}

std::vector<NameId> Budget::choose_mutings(double allowed) {
  std::ranges::sort(in_window_, {}, [this](NameId id) { return names_[id].cost; });
  std::vector<NameId> mutings;
  for (; window_cost_ > allowed && !in_window_.empty(); in_window_.pop_back()) {
    Name& name = names_[mutings.emplace_back(in_window_.back())];
    name.muted = true;
    window_cost_ -= name.cost;
  }
  return mutings;
}

void Budget::earn(Time now) {
  const double rate = share_ * kOperatorsPart;
  operator_credit_ = std::min(operator_credit_ + (rate * as_number(std::max(0ns, now - paid_to_))),
                              rate * as_number(horizon()));
  paid_to_ = std::max(paid_to_, now);
}

void Budget::end_step(Time now) {
  if (last_step_end_ != 0ns) last_step_ = now - last_step_end_;
  last_step_end_ = now;
  earn(now);
  wants_operators_ = operator_credit_ >= 0;
}

void Budget::pass_time(Time now) {
  earn(now);
  const bool is_stepping = last_step_end_ != 0ns && now - last_step_end_ < 2 * horizon();
  if (!is_stepping) wants_operators_ = operator_credit_ >= 0;
}

}  // namespace tracewick::recorder
