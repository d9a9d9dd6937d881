#include "recorder/budget.hpp"

#include <algorithm>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using format::Category;
using format::NameId;

/// Covers errors in the prices: a source is slower just after it has been switched on.
constexpr double kPriceMargin = 1.25;
/// The part of the budget for the sampler and for what is always recorded, such as steps.
constexpr double kFixedPart = kSamplersPart + 0.2;
/// The part of the budget for the detail, if the process has any and can mute its calls.
constexpr double kDetailsPart = 0.4;
constexpr double kMessagesPart = 0.2;
/// A burst of messages may use the credit that was earned in this much time.
constexpr Budget::Time kBurstOfMessages = 1s;
/// Caps a message's cost. Longer ones were preempted, and must not block later messages.
constexpr Budget::Time kMostCostOfAMessage = 200us;
/// The calls of modules are not muted before they have cost this much, so that the layers' times
/// come from some steady steps.
constexpr Budget::Time kCostOfFirstModules = 2ms;
/// The calls that are left after muting are far apart, so the hooks' code and data have left the
/// caches each time. Such a call costs this many calls of a tight loop.
constexpr double kPriceOfAColdCall = 3;
constexpr Budget::Time kGapOfColdCalls = 5us;
/// A profile hook can make Python five times as slow, so up to 4/5 of the time is its overhead.
constexpr double kMostShareOfAHook = 0.8;

}  // namespace

Budget::Budget(double share, bool may_mute, Time now)
    : share_(share),
      may_mute_(may_mute),
      start_(now),
      window_start_(now),
      detail_(share * (may_mute ? kDetailsPart : 1 - kFixedPart), now) {}

std::vector<NameId> Budget::spend(const Spending& spent, Time now, Prices prices) {
  const Time window = std::max(now - window_start_, std::min(detail_.horizon(), now - start_));
  // A quiet thread reports rarely, and only a part of its calls fell into this window.
  const double part =
      now - spent.since > window ? as_number(window) / as_number(now - spent.since) : 1;
  const bool are_sparse = now - spent.since > kGapOfColdCalls * std::ssize(spent.begun);
  const double coldness = may_mute_ && are_sparse ? kPriceOfAColdCall : 1;
  std::size_t operations = 0;
  double on_calls = 0;
  const auto add_call = [&](NameId id, double cost) {
    on_calls += cost;
    if (may_mute_) add_to_window(id, cost * part);
  };
  for (const NameId id : spent.begun) {
    const Name& name = names_[id];
    const int weight = trace::weight_of(name.role);
    if (name.category == Category::kOperator) operations += weight;
    if (name.category != Category::kPythonCall && name.category != Category::kCCall) continue;
    const bool is_module = name.role == trace::Role::kModuleCall;
    const double cost = (is_module ? weight : coldness) * kPriceMargin * prices.call;
    if (may_mute_ && is_module && on_first_modules_ < as_number(kCostOfFirstModules)) {
      on_first_modules_ += cost;
    } else {
      add_call(id, cost);
    }
  }
  for (const auto& [id, cost] : spent.on_extras) add_call(id, kPriceMargin * cost);
  has_detail_ = has_detail_ || operations != 0;
  // Charge before `pass_time` adds capped credit, so that the time in which the work ran pays for
  // it.
  detail_.charge(kPriceMargin *
                 (spent.on_detail + (prices.operation * static_cast<double>(operations))));
  if (!may_mute_)
    detail_.charge(std::max(on_calls, kPriceMargin * kMostShareOfAHook * spent.hooked_time));
  detail_.pass_time(now);

  const double allowed =
      share_ * (1 - kFixedPart - (has_detail_ ? kDetailsPart : 0)) * as_number(window);
  // Mute down to half the limit, so that the next windows need not mute one function after another.
  std::vector<NameId> mutings =
      window_cost_ > allowed ? choose_mutings(allowed / 2) : std::vector<NameId>{};
  if (now - window_start_ >= detail_.horizon()) {
    for (const NameId id : in_window_) names_[id].cost = 0;
    in_window_.clear();
    window_cost_ = 0;
    window_start_ = now;
  }
  return mutings;
}

void Budget::spend_on_devices(std::size_t calls, Prices prices) {
  has_detail_ = true;
  detail_.charge_late(kPriceMargin * trace::kOperatorsInAnApiCall * prices.operation *
                      static_cast<double>(calls));
}

bool Budget::may_add_message(Time now) {
  const double rate = share_ * kMessagesPart;
  const double earned = rate * as_number(now - std::exchange(messages_paid_to_, now));
  message_credit_ = std::min(message_credit_ + earned, rate * as_number(kBurstOfMessages));
  return message_credit_ >= 0;
}

void Budget::spend_on_message(double cost) {
  message_credit_ -= std::min(cost, as_number(kMostCostOfAMessage));
}

void Budget::add_to_window(NameId id, double cost) {
  Name& name = names_[id];
  if (name.muted || cost <= 0 || id == format::kUnnamed) return;
  if (name.cost == 0) in_window_.push_back(id);
  name.cost += cost;
  window_cost_ += cost;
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

}  // namespace tracewick::recorder
