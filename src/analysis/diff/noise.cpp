#include "analysis/diff/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tracewick::analysis {
namespace {

std::size_t trimmed_at_each_end(std::size_t samples) { return samples / 5; }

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

}  // namespace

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

double critical_t(double chance, int degrees_of_freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int halving = 0; halving < 50; ++halving) {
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
