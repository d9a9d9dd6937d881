#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {

/// What recording one slice of that name cost, in nanoseconds.
inline double price_of(const trace::Names& names, trace::NameId id, const trace::Process& process) {
  if (!process.costs) return 0;
  const trace::EventCosts& prices = *process.costs;
  if (is_api_call(names.category(id))) return trace::kOperatorsInAnApiCall * prices.operator_ns;
  const double other = names.category(id) == trace::Category::kFunction ? prices.call_ns : 0;
  if (!prices.cheap_calls.empty() &&
      std::ranges::binary_search(prices.cheap_calls, trace::EventCosts::key_of(names[id])))
    return trace::kShareOfACheapCall * other;
  return trace::weight_of(names.role(id)) *
         (names.category(id) == trace::Category::kOperator ? prices.operator_ns : other);
}

/// What recording cost one name, in units of 1/`kScale` ns. Half of a slice's price is charged to
/// the slice, and half to its caller.
struct NameCosts {
  static constexpr std::int64_t kScale = 256;

  std::int64_t half_price = 0;
  std::int64_t total = 0;
  std::int64_t self = 0;

  static NameCosts of(double price) { return {std::llround(price * kScale / 2)}; }
};

/// Charges the recording costs of the loop's thread to its steps.
class StepTracingCosts {
 public:
  enum Part : std::uint8_t { kPython, kOperators, kData, kElsewhere, kParts };

  StepTracingCosts(std::span<const trace::Step> steps, bool runs_loop, HostSweep& result)
      : steps_(steps),
        result_(result),
        until_(runs_loop ? trace::kAllTime.start : trace::kAllTime.end),
        runs_loop_(runs_loop) {}

  /// Times come in order.
  void add(trace::Nanos time, Part outer, Part inner, std::int64_t half_price) {
    if (time >= until_) [[unlikely]]
      move_to(time);
    sums_[outer] += half_price;
    sums_[inner] += half_price;
  }

  [[gnu::noinline]] void move_to(trace::Nanos time) {
    if (!runs_loop_) return;
    const auto sums = std::exchange(sums_, {});
    const auto add_to = [&sums](Shares& shares) {
      shares.tracing.python += sums[kPython] / NameCosts::kScale;
      shares.tracing.operators += sums[kOperators] / NameCosts::kScale;
      shares.tracing.data += sums[kData] / NameCosts::kScale;
    };
    add_to(result_.whole);
    if (is_in_step_) add_to(result_.by_step[step_]);
    while (step_ < steps_.size() && steps_[step_].time.end <= time) ++step_;
    is_in_step_ = step_ < steps_.size() && steps_[step_].time.start <= time;
    until_ = trace::kAllTime.end;
    if (step_ < steps_.size())
      until_ = is_in_step_ ? steps_[step_].time.end : steps_[step_].time.start;
  }

 private:
  std::span<const trace::Step> steps_;
  HostSweep& result_;
  std::array<std::int64_t, kParts> sums_{};
  trace::Nanos until_;
  std::size_t step_ = 0;
  bool is_in_step_ = false;
  bool runs_loop_;
};

}  // namespace tracewick::analysis
