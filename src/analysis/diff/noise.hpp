#pragma once

#include <cstddef>
#include <vector>

namespace tracewick::analysis {

/// Fewer samples say nothing about their spread.
inline constexpr std::size_t kFewestSamples = 3;

/// The mean of the middle three fifths of some samples, which one stalled step does not move.
struct Typical {
  double value = 0;
  double error = 0;  ///< Its standard error, by Yuen's method. Of too few samples: all of `value`.

  /// Errors add up in full, since the processes of a job slow each other down.
  Typical& operator+=(const Typical& other) {
    value += other.value;
    error += other.error;
    return *this;
  }
  Typical operator/(double count) const { return {value / count, error / count}; }
};

Typical typical_of(std::vector<double> samples);

/// The t that Student's distribution exceeds in size with probability `chance`.
double critical_t(double chance, int degrees_of_freedom);

/// How far apart two typical values get by luck alone, except with probability `chance`.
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
