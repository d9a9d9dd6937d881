#pragma once

// Decides whether a difference between two runs exceeds noise and the machine's drift.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "analysis/diff/matching.hpp"
#include "analysis/diff/noise.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis {

/// Two runs of one program differ by this share of a step, however steady each is.
inline constexpr double kLeastShareOfWhole = 0.005;
/// Random stalls count as noise up to this share of a step.
inline constexpr double kMostShareOfStalls = 0.10;
inline constexpr std::size_t kFewestNamesForDrift = 20;

struct Verdict {
  Number noise_ns;
  bool changed = false;
  TRACEWICK_FIELDS(noise_ns, changed)
};

/// Tells changes from noise.
class Judge {
 public:
  Judge(double chance, std::size_t samples_before, std::size_t samples_after, const Match& whole)
      : faster_(std::min(whole.before.time, whole.after.time)) {
    if (std::min(samples_before, samples_after) < kFewestSamples) return;
    margin_.emplace(chance, samples_before, samples_after);
  }

  /// Whether the typical step shows a change in the direction of `sign`.
  [[nodiscard]] bool is_typical(const Match& match, double sign, double least = 0) const {
    const double change =
        std::copysign(1.0, sign) * (match.after.typical.value - match.before.typical.value);
    return margin_ && change > std::max({least, kLeastShareOfWhole * faster_,
                                         (*margin_)(match.before.typical, match.after.typical)});
  }

  /// The same test, but it does not count stalls as noise.
  [[nodiscard]] Judge without_stalls() const {
    Judge strict = *this;
    strict.excuses_stalls_ = false;
    return strict;
  }

  /// The same test, but it also ignores the spread over the steps. See `is_no_accident`.
  [[nodiscard]] Judge without_spread() const {
    Judge strict = without_stalls();
    strict.heeds_spread_ = false;
    return strict;
  }

  /// `least` is a floor for the noise. `expected` is the change that drift alone would cause.
  [[nodiscard]] Verdict operator()(const Match& match, double least = 0,
                                   double expected = 0) const {
    const double change = match.after.time - match.before.time;
    const double excused = std::max(0.0, std::copysign(1.0, change) * expected);
    double noise = std::max(least, kLeastShareOfWhole * faster_);
    if (!margin_) return {std::nullopt, std::abs(change) > noise + excused};
    if (heeds_spread_)
      noise = std::max(noise, (*margin_)(match.before.typical, match.after.typical));
    if (excuses_stalls_ && !is_typical(match, change, noise + excused)) {
      // Only some steps changed, if any did.
      const double stalls = (*margin_)({0, match.before.error}, {0, match.after.error});
      noise = std::max(noise, std::min(stalls, kMostShareOfStalls * faster_));
    }
    return {std::llround(noise + excused), std::abs(change) > noise + excused};
  }

 private:
  double faster_;
  std::optional<Margin> margin_;
  bool excuses_stalls_ = true;
  bool heeds_spread_ = true;
};

/// Whether a change in a user's function, or in compiling, is real however rarely that code runs.
/// It is if only one run has the code, or if all calls in one run are far longer than all in the
/// other.
inline bool is_no_accident(const Match& match) {
  const trace::Name& name = match.subject.name;
  const bool is_chosen = meaning_of(name).is_users() || name.category == trace::Category::kCompile;
  if (match.subject.background || !is_chosen) return false;
  const auto [quick, slow] =
      std::minmax(match.before, match.after,
                  [](const Cost& one, const Cost& other) { return one.time < other.time; });
  const double spread = (quick.longest_rare_call - quick.shortest_rare_call) +
                        (slow.longest_rare_call - slow.shortest_rare_call);
  return quick.time == 0 || (quick.longest_rare_call > 0 &&
                             slow.shortest_rare_call - quick.longest_rare_call > spread);
}

inline bool is_mostly_no_accident(const std::vector<Match>& matches, const Match& whole) {
  double change = 0;
  for (const Match& one : matches)
    change += is_no_accident(one) ? one.after.time - one.before.time : 0;
  const double all = whole.after.time - whole.before.time;
  return all != 0 && change / all > 0.5;
}

/// The drift: the factor by which the median host call got slower, because of the machine or the
/// profiler. Tiny calls also slow down beside a call that grew, as caches cool, so the calls that
/// take most of the time must show the drift too.
inline double drift_of(const std::vector<Match>& matches) {
  struct Growth {
    double logarithm;
    double time;
  };
  std::vector<Growth> all;
  double whole = 0;
  for (const auto& [subject, before, after] : matches) {
    if (is_device_work(subject.name.category)) continue;
    if (std::min({before.time, before.calls, after.time, after.calls}) <= 0) continue;
    all.push_back({std::log(after.time / after.calls) - std::log(before.time / before.calls),
                   subject.background ? 0 : std::min(before.time, after.time)});
    whole += all.back().time;
  }
  if (all.size() < kFewestNamesForDrift) return 1;
  std::ranges::sort(all, {}, &Growth::logarithm);
  const double of_names = (all[all.size() / 2].logarithm + all[(all.size() - 1) / 2].logarithm) / 2;
  if (of_names < 0) std::ranges::reverse(all);
  // The lower quartile of the change, weighted by time.
  double of_time = of_names;
  for (double passed = 0; const Growth& one : all) {
    of_time = one.logarithm;
    passed += one.time;
    if (passed > whole / 4) break;
  }
  // The quartile underestimates the drift, so it confirms a median of up to twice its size.
  const double borne_out = 2 * of_time;
  return std::exp(std::clamp(borne_out, std::min(0.0, of_names), std::max(0.0, of_names)));
}

}  // namespace tracewick::analysis
