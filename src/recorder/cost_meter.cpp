#include "recorder/cost_meter.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "recorder/clock.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

/// A calibration takes about 10 us. The gap between them starts short, so that a short job gets
/// enough, and then grows.
constexpr std::chrono::nanoseconds kShortestCalibrationGap = 2ms;
constexpr std::chrono::nanoseconds kLongestCalibrationGap = 100ms;
constexpr std::int64_t kCalibrationsToSlowDown = 8;
constexpr std::uint64_t kLeastSlicesForACalibration = 1000;
constexpr std::uint64_t kFewestTimedOperators = 16;
/// The dispatcher takes a slower path for an observed operator, which a calibration leaves out.
constexpr double kWithDispatcher = 2.2;
/// An operator's price as a multiple of its callback's time, if there is no calibration.
constexpr double kUsualTimesItsCallback = 2.5;

// The latest prices, in ticks. A fork or a later recording starts from them.
std::atomic<double> known_call_price = 0;
std::atomic<double> known_operator_price = 0;

}  // namespace

bool Calibrations::is_due(std::uint64_t slices) {
  if (slices < slices_ + kLeastSlicesForACalibration) return false;
  const std::int64_t now = read_clock(CLOCK_MONOTONIC).count();
  if (now < next_ns_) return false;
  next_ns_ = now + std::min(kLongestCalibrationGap,
                            kShortestCalibrationGap * (1 + (count_ / kCalibrationsToSlowDown)))
                       .count();
  return true;
}

void Calibrations::add(std::uint64_t slices, double ticks, double callback_ticks) {
  if (ticks <= 0) return;
  if (count_ == 0) {
    latest_ticks_.fill(ticks);
    latest_callback_ticks_.fill(callback_ticks);
  }
  latest_ticks_[count_ % kLatest] = ticks;
  latest_callback_ticks_[count_ % kLatest] = callback_ticks;
  // The first calibrations run with cold caches, so each only counts until the next replaces it.
  if (++count_ <= std::int64_t{2 * kLatest}) weight_ = ticks_ = callback_ticks_ = 0;
  const auto weight = static_cast<double>(
      std::max(kLeastSlicesForACalibration, slices - std::exchange(slices_, slices)));
  weight_ += weight;
  ticks_ += weight * usual(latest_ticks_);
  callback_ticks_ += weight * usual(latest_callback_ticks_);
}

double Calibrations::usual(std::array<double, kLatest> values) {
  std::ranges::sort(values);
  return (values[1] + values[2]) / 2;
}

void CostMeter::add(const Work& work) {
  const std::scoped_lock lock(mutex_);
  all_.calls += work.calls;
  all_.operators += work.operators;
  all_.upkeep += work.upkeep;
  all_.timed_operators += work.timed_operators;
  all_.callback_time += work.callback_time;
  update();
  if (calls_.is_due(all_.calls)) wants_calls = true;
  if (operators_.is_due(all_.operators)) wants_operators = true;
}

void CostMeter::add_calibrated_call(double ticks) {
  const std::scoped_lock lock(mutex_);
  calls_.add(all_.calls, ticks, 0);
  update();
}

void CostMeter::add_calibrated_operator(double ticks, double callback_ticks) {
  const std::scoped_lock lock(mutex_);
  operators_.add(all_.operators, ticks, std::max(1.0, callback_ticks));
  update();
}

void CostMeter::set_facts(const format::ProcessFacts& facts) {
  const std::scoped_lock lock(mutex_);
  header_.facts = facts;
  update();
}

Prices CostMeter::in_nanoseconds() const {
  const std::scoped_lock lock(mutex_);
  return {call_ticks_ * nanos_per_tick_, operator_ticks_ * nanos_per_tick_};
}

double CostMeter::in_nanoseconds(format::Ticks time) const {
  const std::scoped_lock lock(mutex_);
  return static_cast<double>(time) * nanos_per_tick_;
}

void CostMeter::update() {
  const format::ClockSample& first = header_.first_samples[0];
  const format::ClockSample now = sample_clocks();
  if (now.ticks <= first.ticks || now.monotonic_ns <= first.monotonic_ns) return;
  nanos_per_tick_ = static_cast<double>(now.monotonic_ns - first.monotonic_ns) /
                    static_cast<double>(now.ticks - first.ticks);

  if (calls_.any()) known_call_price = calls_.ticks();
  const bool has_timings = all_.timed_operators >= kFewestTimedOperators;
  const double callback = has_timings ? static_cast<double>(all_.callback_time) /
                                            static_cast<double>(all_.timed_operators)
                                      : 0;
  if (operators_.any()) {
    // The job's own work leaves the caches colder than a calibration finds them.
    const double coldness = std::max(1.0, callback / operators_.callback_ticks());
    known_operator_price = kWithDispatcher * operators_.ticks() * coldness;
  } else if (has_timings) {
    known_operator_price = kUsualTimesItsCallback * callback;
  }
  const Prices prices{known_call_price, known_operator_price};
  // The first chunks of a file cost more than their share.
  constexpr std::uint64_t kFewestSlices = 100'000;
  const double upkeep = static_cast<double>(all_.upkeep) /
                        static_cast<double>(std::max(kFewestSlices, all_.calls + all_.operators));
  call_ticks_ = prices.call > 0 ? prices.call + upkeep : 0;
  operator_ticks_ = prices.operation > 0 ? prices.operation + upkeep : 0;
  header_.facts.call_cost_ns = call_ticks_ * nanos_per_tick_;
  header_.facts.operator_cost_ns = operator_ticks_ * nanos_per_tick_;
}

}  // namespace tracewick::recorder
