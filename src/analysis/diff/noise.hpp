#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trace/fields.hpp"

namespace tracewick::analysis {

/// Fewer samples say nothing about their spread.
inline constexpr std::size_t kFewestSamples = 3;

/// Steps are pooled into at most this many batches of neighbours, and a batch is one sample. That
/// bounds memory, and lets a slow drift count as noise however many steps there are.
inline constexpr std::size_t kMostBatches = 20;

/// The period of the step `times`, such as 10 with an evaluation in every tenth step, or 1.
std::size_t period_of(std::span<const double> times);

/// How many steps go into each batch. A batch holds whole periods, since work that comes regularly
/// would otherwise fall into some batches only, and look like noise.
std::vector<std::size_t> batch_sizes(std::size_t steps, std::size_t period);

/// The 20% trimmed mean of some samples, which one stalled step does not move.
struct Typical {
  double value = 0;
  double error = 0;  ///< Yuen's standard error, or `value` if samples are too few.

  /// Errors add up in full, since the processes of a job slow each other down.
  TRACEWICK_FIELDS(value, error)

  Typical operator/(double count) const { return {value / count, error / count}; }
};

Typical typical_of(std::vector<double> samples);

/// The standard error of the plain mean, stalls included. Each sample is compared with the one
/// `period` before it, so that work which comes regularly is not taken for noise.
double error_of_mean(std::span<const double> samples, std::size_t period = 1);

/// The t that Student's distribution exceeds in size with probability `chance`.
double critical_t(double chance, int degrees_of_freedom);

/// The largest difference of two trimmed means that Yuen's t-test puts down to noise, at the
/// significance level `chance`.
class Margin {
 public:
  Margin(double chance, std::size_t samples_before, std::size_t samples_after);
  double operator()(const Typical& before, const Typical& after) const;

 private:
  int freedom_before_;
  int freedom_after_;
  std::vector<double> critical_;  // By degrees of freedom.
};

}  // namespace tracewick::analysis
