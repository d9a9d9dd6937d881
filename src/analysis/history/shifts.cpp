#include "analysis/history/shifts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "trace/median.hpp"

namespace tracewick::analysis {
namespace {

using Values = std::span<const double>;

/// Each side of a jump needs this many levels, and this many steps.
constexpr std::size_t kFewestLevels = 3;
constexpr std::int64_t kFewestStepsOnASide = 16;
/// A slowdown is unlike earlier slowness if it lasts this many times as long.
constexpr std::size_t kTimesEarlierSlowness = 3;
constexpr int kMostHalvings = 3;
/// A drift must move the same way from each of this many parts to the next.
constexpr std::size_t kPartsOfADrift = 6;

double median_in(Values values) {
  return trace::median_of(std::vector(values.begin(), values.end()));
}

std::vector<double> values_of(std::span<const Level> series) {
  std::vector<double> values(series.size());
  std::ranges::transform(series, values.begin(), &Level::value);
  return values;
}

/// A running median of five, which takes out stalls and keeps an edge where it is.
std::vector<double> without_stalls(Values raw) {
  constexpr std::size_t kWidth = 5;
  const std::size_t width = std::min(kWidth, raw.size());
  std::vector<double> smooth(raw.size());
  for (std::size_t at = 0; at < raw.size(); ++at) {
    const std::size_t first = std::min(at - std::min(at, width / 2), raw.size() - width);
    smooth[at] = median_in(raw.subspan(first, width));
  }
  return smooth;
}

double mean_of(Values values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double squares_about_mean(Values values) {
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

struct Cut {
  std::size_t at = 0;
  double gain = 0;  ///< How far the sum of squares falls when each side has its own mean.
};

Cut best_cut(Values values, std::size_t margin) {
  const double whole = std::reduce(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  Cut best;
  double left = 0;
  for (std::size_t at = 1; at + margin <= values.size(); ++at) {
    left += values[at - 1];
    const auto before = static_cast<double>(at);
    const double difference = (left / before) - ((whole - left) / (count - before));
    const double gain = difference * difference * before * (count - before) / count;
    if (at >= margin && gain > best.gain) best = {at, gain};
  }
  return best;
}

/// The usual difference between the medians of neighbouring windows.
double noise_of(std::initializer_list<Values> sides, std::size_t window) {
  std::vector<double> differences{0};
  for (const Values side : sides) {
    for (std::size_t at = 0; at + (2 * window) <= side.size(); at += window) {
      differences.push_back(std::abs(median_in(side.subspan(at, window)) -
                                     median_in(side.subspan(at + window, window))));
    }
  }
  return trace::median_of(std::move(differences));
}

/// The most values in a window that are nearer to `other` than to `own`.
std::size_t most_nearer(Values side, std::size_t window, double own, double other) {
  const auto is_nearer = [=](double value) {
    return std::abs(value - other) < std::abs(value - own);
  };
  std::size_t nearer = 0;
  std::size_t most = 0;
  for (std::size_t at = 0; at < side.size(); ++at) {
    nearer += is_nearer(side[at]) ? 1 : 0;
    if (at >= window) nearer -= is_nearer(side[at - window]) ? 1 : 0;
    most = std::max(most, nearer);
  }
  return most;
}

/// Whether some window is mostly at the other level, as a phase of each epoch would be.
bool visits(Values side, std::size_t window, double own, double other) {
  return side.size() >= window && 2 * most_nearer(side, window, own, other) > window;
}

/// The standard error of the median, from the median absolute deviation. It needs the raw values,
/// since smoothing hides some of the noise.
double error_of_median(Values values) {
  constexpr double kErrorsPerDistance = 1.86;  // For a normal distribution.
  const double median = median_in(values);
  std::vector<double> distances;
  for (const double value : values) distances.push_back(std::abs(value - median));
  return kErrorsPerDistance * trace::median_of(std::move(distances)) /
         std::sqrt(static_cast<double>(values.size()));
}

/// How many levels it takes to have this many steps.
std::size_t levels_for(std::span<const Level> series, std::int64_t steps) {
  const std::int64_t each = std::max<std::int64_t>(1, series[series.size() / 2].steps);
  return std::max<std::size_t>(kFewestLevels, (steps + each - 1) / each);
}

// NOLINTNEXTLINE(misc-no-recursion): it goes `kMostHalvings` deep.
void add_jumps(Values values, Values raw, std::size_t offset, std::size_t margin, int halvings,
               std::vector<std::size_t>& jumps) {
  const std::size_t at = halvings == 0 ? 0 : best_cut(values, margin).at;
  if (at == 0) return;
  const Values left = values.first(at);
  const Values right = values.subspan(at);
  const double before = median_in(left);
  const double after = median_in(right);
  constexpr std::size_t kWindowsOnASide = 3;
  const std::size_t window =
      std::max({kFewestLevels, margin / 2, std::min(at, right.size()) / kWindowsOnASide});
  const double least =
      std::max(std::log(kLeastChangeFactor), kTimesTheNoise * noise_of({left, right}, window));
  const double error = std::hypot(error_of_median(raw.first(at)), error_of_median(raw.subspan(at)));
  // Where steps of two kinds alternate, a median can tip either way. A mean cannot.
  constexpr double kLeastShareInMeans = 0.5;
  const double in_means = mean_of(raw.subspan(at)) - mean_of(raw.first(at));
  if (std::abs(after - before) < least || std::abs(after - before) < kTimesTheNoise * error ||
      in_means / (after - before) < kLeastShareInMeans)
    return;
  // The first values are skipped, since a slow start says nothing about what is usual.
  constexpr std::size_t kSlowStartOneIn = 10;
  const Values settled = after > before ? left.subspan(left.size() / kSlowStartOneIn) : left;
  // A slowdown that has lasted far longer than any earlier slowness is not a phase of each epoch.
  const bool is_unlike_earlier =
      after > before &&
      most_nearer(settled, right.size(), before, after) < right.size() / kTimesEarlierSlowness;
  if ((visits(settled, window, before, after) && !is_unlike_earlier) ||
      visits(right, window, after, before)) {
    return;
  }
  add_jumps(left, raw.first(at), offset, margin, halvings - 1, jumps);
  jumps.push_back(offset + at);
  add_jumps(right, raw.subspan(at), offset + at, margin, halvings - 1, jumps);
}

/// Fits by least squares a line that is flat until `drift.from`. Returns the residual sum of
/// squares.
double fit_from(Values values, Drift& drift) {
  const auto count = static_cast<double>(values.size());
  const auto ramp = [&](std::size_t at) {
    return static_cast<double>(at - std::min(at, drift.from));
  };
  double mean_ramp = 0;
  for (std::size_t at = 0; at < values.size(); ++at) mean_ramp += ramp(at) / count;
  double together = 0;
  double spread = 0;
  for (std::size_t at = 0; at < values.size(); ++at) {
    together += (ramp(at) - mean_ramp) * values[at];
    spread += (ramp(at) - mean_ramp) * (ramp(at) - mean_ramp);
  }
  const double slope = together / spread;
  drift.first = mean_of(values) - (slope * mean_ramp);
  drift.last = drift.first + (slope * ramp(values.size() - 1));
  return squares_about_mean(values) - (slope * together);
}

bool moves_steadily(Values ramp, double change) {
  const std::size_t part = ramp.size() / kPartsOfADrift;
  const double least = std::abs(change) / kPartsOfADrift / kTimesTheNoise;
  for (std::size_t at = 1; at < kPartsOfADrift; ++at) {
    const double rise =
        median_in(ramp.subspan(at * part, part)) - median_in(ramp.subspan((at - 1) * part, part));
    if (std::copysign(1.0, change) * rise < least) return false;
  }
  return true;
}

}  // namespace

std::vector<std::size_t> find_jumps(std::span<const Level> series, std::size_t fewest_levels) {
  std::vector<std::size_t> jumps;
  if (series.empty()) return jumps;
  const std::vector<double> raw = values_of(series);
  const std::size_t margin = std::max(fewest_levels, levels_for(series, kFewestStepsOnASide));
  const std::vector<double> values = without_stalls(raw);
  add_jumps(values, raw, 0, margin, kMostHalvings, jumps);
  // If the best cut of all is too near an end, the jump found is only the nearest allowed position.
  const std::size_t best = best_cut(values, 1).at;
  if (best < fewest_levels || best + fewest_levels > values.size()) jumps.clear();
  return jumps;
}

std::optional<std::size_t> clearest_jump(std::span<const Level> series) {
  constexpr double kMostOfTheSpread = 0.6;
  if (find_jumps(series).empty()) return std::nullopt;
  const std::vector<double> values = without_stalls(values_of(series));
  const Cut cut = best_cut(values, levels_for(series, kFewestStepsOnASide));
  if (cut.gain <= kMostOfTheSpread * squares_about_mean(values)) return std::nullopt;
  return cut.at;
}

std::optional<Drift> find_drift(std::span<const Level> series) {
  constexpr std::size_t kStartsTried = 40;
  if (series.empty()) return std::nullopt;
  const std::size_t shortest = kPartsOfADrift * levels_for(series, kFewestStepsOnASide / 2);
  if (series.size() < shortest) return std::nullopt;
  // Work that piles up adds the same time in each step, so the line is fitted to times, not
  // logarithms.
  std::vector<double> times = without_stalls(values_of(series));
  for (double& time : times) time = std::exp(time);
  const Values values = times;

  Drift best;
  double least_left = std::numeric_limits<double>::infinity();
  for (std::size_t from = 0; from + shortest <= values.size();
       from += std::max<std::size_t>(1, values.size() / kStartsTried)) {
    Drift drift{from};
    // A later start must fit clearly better. Otherwise noise would delay the start of a drift that
    // runs from the first step.
    constexpr double kClearlyBetter = 0.9;
    const double left = fit_from(values, drift) / (from == 0 ? 1 : kClearlyBetter);
    if (left < least_left) std::tie(best, least_left) = std::pair(drift, left);
  }
  // One or two jumps are the simpler explanation, if they fit as well.
  const Cut first = best_cut(values, 1);
  const double second = std::max(best_cut(values.first(first.at), 1).gain,
                                 best_cut(values.subspan(first.at), 1).gain);
  if (fit_from(values, best) >= squares_about_mean(values) - first.gain - second)
    return std::nullopt;
  const auto [low, high] = std::minmax(best.first, best.last);
  if (low <= 0 || high < kLeastChangeFactor * low ||
      !moves_steadily(values.subspan(best.from), best.last - best.first)) {
    return std::nullopt;
  }
  return Drift{best.from, std::log(best.first), std::log(best.last)};
}

}  // namespace tracewick::analysis
