#include "analysis/diff/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "trace/median.hpp"
#include "trace/steps.hpp"

namespace tracewick::analysis {
namespace {

/// With this many batches one is trimmed at each end, which takes care of an incomplete period.
constexpr std::size_t kFewestPeriods = 5;

std::size_t trimmed_at_each_end(std::size_t samples) {
  constexpr std::size_t kTrimmedOneIn = 5;
  return samples / kTrimmedOneIn;
}

int freedom_of(std::size_t samples) {
  return static_cast<int>(samples - (2 * trimmed_at_each_end(samples))) - 1;
}

double square(double value) { return value * value; }

/// P(|T| < sqrt(freedom) tan(angle)), which for whole degrees of freedom is a finite series.
double probability_within(double angle, int freedom) {
  const bool odd = freedom % 2 != 0;
  double term = odd ? std::cos(angle) : 1;
  double sum = 0;
  for (int power = odd ? 1 : 0; power <= freedom - 2; power += 2) {
    sum += term;
    term *= square(std::cos(angle)) * (power + 1) / (power + 2);
  }
  return odd ? (angle + (std::sin(angle) * sum)) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

/// The mean distance from each time to the one `lag` before it.
double distance_at(std::span<const double> times, std::size_t lag) {
  double sum = 0;
  for (std::size_t at = lag; at < times.size(); ++at) sum += std::abs(times[at] - times[at - lag]);
  return sum / static_cast<double>(times.size() - lag);
}

/// The usual number of steps from one of the slowest to the next, or 1.
std::size_t gap_of_slow_steps(std::span<const double> times) {
  const double slow =
      trace::kSlowFactor * trace::median_of(std::vector(times.begin(), times.end()));
  const double long_stall = std::max(slow, std::ranges::max(times) / 2);
  std::vector<std::size_t> gaps;
  std::optional<std::size_t> last;
  for (std::size_t at = 0; at < times.size(); ++at) {
    if (times[at] < long_stall) continue;
    if (last) gaps.push_back(at - *last);
    last = at;
  }
  return gaps.empty() ? 1 : trace::median_of(std::move(gaps));
}

}  // namespace

std::size_t period_of(std::span<const double> times) {
  // Longer periods are found by their slow steps alone, to bound the cost.
  constexpr std::size_t kLongestTried = 32;
  // A lag counts as the period only if steps that far apart differ by under this share of the best
  // difference so far. Otherwise a multiple of the period could win by chance.
  constexpr double kClearlyCloser = 0.6;
  if (times.size() < kFewestSamples) return 1;
  std::size_t period = 1;
  double least = distance_at(times, 1);
  for (std::size_t lag = 2; lag <= std::min(kLongestTried, times.size() / kFewestPeriods); ++lag) {
    if (const double distance = distance_at(times, lag); distance < kClearlyCloser * least)
      std::tie(period, least) = std::pair(lag, distance);
  }
  const std::size_t gap = gap_of_slow_steps(times);
  const bool gap_fits = error_of_mean(times, gap) < kClearlyCloser * error_of_mean(times, period);
  return gap_fits ? gap : period;
}

std::vector<std::size_t> batch_sizes(std::size_t steps, std::size_t period) {
  // Work that repeats fewer times falls into so few batches that trimming leaves it out.
  if (steps <= (kFewestPeriods - 1) * period) period = 1;
  std::size_t periods = (steps + period - 1) / period;
  std::vector<std::size_t> sizes;
  for (std::size_t left = std::min(periods, kMostBatches); left > 0; --left) {
    sizes.push_back(std::min(steps, periods / left * period));
    periods -= periods / left;
    steps -= sizes.back();
  }
  return sizes;
}

Typical typical_of(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const auto trimmed = static_cast<std::ptrdiff_t>(trimmed_at_each_end(samples.size()));
  const auto first = samples.begin() + trimmed;
  const auto last = samples.end() - trimmed;
  const auto kept = static_cast<double>(last - first);
  const double value = std::accumulate(first, last, 0.0) / kept;
  if (samples.size() < kFewestSamples) return {value, value};

  std::fill(samples.begin(), first, *first);
  std::fill(last, samples.end(), *(last - 1));
  const double centre =
      std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
  double squares = 0;
  for (const double sample : samples) squares += square(sample - centre);
  return {value, std::sqrt(squares / (kept * (kept - 1)))};
}

double error_of_mean(std::span<const double> samples, std::size_t period) {
  if (samples.size() <= period) return 0;
  double squares = 0;
  double fourth_powers = 0;
  for (std::size_t at = period; at < samples.size(); ++at) {
    const double one = square(samples[at] - samples[at - period]);
    squares += one;
    fourth_powers += square(one);
  }
  if (fourth_powers == 0) return 0;
  const double variance = squares / 2 / static_cast<double>(samples.size() - period);
  // If a few long steps make most of the variance, it is poorly known, however many steps there
  // are. So widen it as in Student's t, with the degrees of freedom estimated from the kurtosis.
  constexpr double kKurtosisOfNormal = 3;
  const double freedom = kKurtosisOfNormal * square(squares) / fourth_powers;
  return std::sqrt(variance / static_cast<double>(samples.size()) * freedom / (freedom - 2));
}

double critical_t(double chance, int degrees_of_freedom) {
  constexpr int kBisections = 50;  // About the precision of a double.
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int halving = 0; halving < kBisections; ++halving) {
    const double middle = (low + high) / 2;
    (probability_within(middle, degrees_of_freedom) < 1 - chance ? low : high) = middle;
  }
  return std::sqrt(degrees_of_freedom) * std::tan(low);
}

Margin::Margin(double chance, std::size_t samples_before, std::size_t samples_after)
    : freedom_before_(freedom_of(samples_before)),
      freedom_after_(freedom_of(samples_after)),
      critical_(1) {
  for (int freedom = 1; freedom <= freedom_before_ + freedom_after_; ++freedom) {
    critical_.push_back(critical_t(chance, freedom));
  }
}

double Margin::operator()(const Typical& before, const Typical& after) const {
  const double variance = square(before.error) + square(after.error);
  if (variance == 0) return 0;
  // Welch's approximation, for two runs that are not equally steady.
  const double freedom = 1 / ((square(square(before.error) / variance) / freedom_before_) +
                              (square(square(after.error) / variance) / freedom_after_));
  const auto rounded = static_cast<std::size_t>(std::lround(freedom));
  return critical_[std::clamp<std::size_t>(rounded, 1, critical_.size() - 1)] * std::sqrt(variance);
}

}  // namespace tracewick::analysis
