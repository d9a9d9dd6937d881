// Each meeting confines the offset to an interval. The straight lines through all the intervals
// form a convex set that holds the truth. The estimate is the line in that set which makes the
// ends coincide best, and the error is its distance to the furthest one.

#include "trace/ranks/clock_fit.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace tracewick::trace::ranks {
namespace {

/// Twice the rate at which NTP may slew a clock.
constexpr double kMostDrift = 1e-3;
constexpr std::size_t kMostMeetings = 1024;
/// A host's scheduler can keep putting one rank's end off by about a time slice.
constexpr Nanos kTimeSlice = 4'000'000;
constexpr int kRounds = 60;
/// The resolution of timestamps: some profilers round them to microseconds.
constexpr double kResolution = 1000;

/// A meeting, with times relative to the origin and offsets relative to a first guess.
struct Sample {
  double start, end;
  double most;   ///< An upper bound on the offset at `start`.
  double least;  ///< A lower bound on the offset at `end`.
  double between_ends = 0;
  double usual_gap = 0;  ///< How far apart the true ends usually are, at most.
};

double middle(std::vector<double> values) {
  const auto at = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, at);
  return *at;
}

/// Ternary search for the maximum of a concave function.
template <typename Function>
double peak(double from, double to, const Function& function) {
  for (int round = 0; round < kRounds; ++round) {
    const double third = (to - from) / 3;
    if (function(from + third) < function(to - third)) {
      from += third;
    } else {
      to -= third;
    }
  }
  return (from + to) / 2;
}

/// The lines that contradict no sample.
class Lines {
 public:
  explicit Lines(std::vector<Sample> samples) : samples_(std::move(samples)) {
    const double best = peak(-kMostDrift, kMostDrift, [this](double drift) { return room(drift); });
    // No straight line may fit, since rates wander. The intervals then widen until one does.
    slack_ += std::max(0.0, -room(best));
    least_drift = edge(best, -kMostDrift);
    most_drift = edge(best, kMostDrift);
  }

  /// The range of the offset at the origin, for one drift.
  [[nodiscard]] double least(double drift) const {
    double bound = std::numeric_limits<double>::lowest();
    for (const Sample& one : samples_) bound = std::max(bound, one.least - (drift * one.end));
    return bound - slack_;
  }
  [[nodiscard]] double most(double drift) const {
    double bound = std::numeric_limits<double>::max();
    for (const Sample& one : samples_) bound = std::min(bound, one.most - (drift * one.start));
    return bound + slack_;
  }

  /// How far from `offset` any line passes at `time`.
  [[nodiscard]] double furthest(double time, double offset) const {
    const auto above = [&](double drift) { return most(drift) + (drift * time) - offset; };
    const auto below = [&](double drift) { return offset - least(drift) - (drift * time); };
    return slack_ + std::max(above(peak(least_drift, most_drift, above)),
                             below(peak(least_drift, most_drift, below)));
  }

  double least_drift = 0;
  double most_drift = 0;

 private:
  [[nodiscard]] double room(double drift) const { return most(drift) - least(drift); }
  [[nodiscard]] double edge(double inside, double outside) const {
    for (int round = 0; round < kRounds; ++round) {
      const double between = (inside + outside) / 2;
      (room(between) >= 0 ? inside : outside) = between;
    }
    return inside;
  }

  std::vector<Sample> samples_;
  double slack_ = kResolution;
};

/// From each `run` consecutive meetings, keeps the one that bounds the offset most tightly.
template <typename Item, typename Width>
std::vector<Item> tightest(const std::vector<Item>& items, std::size_t run, const Width& width) {
  std::vector<Item> kept;
  for (auto first = items.begin(); first != items.end();) {
    const auto last = first + std::min(static_cast<std::ptrdiff_t>(run), items.end() - first);
    kept.push_back(*std::ranges::min_element(first, last, {}, width));
    first = last;
  }
  return kept;
}

/// The median of the slopes between distant ends, or 0 if a sign test finds no trend in them.
double drift_of_ends(const std::vector<Sample>& samples) {
  std::vector<double> slopes;
  const std::size_t half = (samples.size() + 1) / 2;
  for (std::size_t at = half; at < samples.size(); ++at) {
    const Sample& early = samples[at - half];
    const double time = samples[at].end - early.end;
    if (time > 0) slopes.push_back((samples[at].between_ends - early.between_ends) / time);
  }
  const auto count = static_cast<double>(slopes.size());
  const auto rising =
      static_cast<double>(std::ranges::count_if(slopes, [](double slope) { return slope > 0; }));
  constexpr double kLeastZScore = 2.5;
  return std::abs((2 * rising) - count) > kLeastZScore * std::sqrt(count) ? middle(slopes) : 0;
}

/// A rank that is always last leaves every interval as wide as the others' wait. This adds tighter
/// samples, assuming that the true ends are close in at least one of every eight meetings. `known`
/// bounds the drift.
std::vector<Sample> with_close_ends(std::vector<Sample> samples, double drift, const Lines& known) {
  constexpr std::size_t kRun = 8;
  const double drift_error = std::max(known.most_drift - drift, drift - known.least_drift);
  const std::size_t count = samples.size();
  for (std::size_t first = 0; count >= kRun && first < count; first += kRun) {
    const std::size_t last = std::min(first + kRun, count);
    const double time = (samples[last - kRun].end + samples[last - 1].end) / 2;
    Sample run{time, time, std::numeric_limits<double>::lowest(),
               std::numeric_limits<double>::max()};
    for (std::size_t at = last - kRun; at < last; ++at) {
      const Sample& one = samples[at];
      const double offset = one.between_ends + (drift * (time - one.end));
      const double doubt = one.usual_gap + (drift_error * std::abs(time - one.end));
      run.most = std::max(run.most, offset + doubt);
      run.least = std::min(run.least, offset - doubt);
    }
    samples.push_back(run);
  }
  return samples;
}

}  // namespace

Nanos ClockFit::error_at(Nanos time) const {
  const auto outside = std::max<Nanos>({0, span.start - time, time - span.end});
  return error + std::llround(drift_error * static_cast<double>(outside));
}

ClockFit fit_clock(std::vector<Meeting> meetings, Trust trust) {
  std::ranges::sort(meetings, {}, [](const Meeting& meeting) { return meeting.own.end; });
  ClockFit fit{.span = {meetings.front().own.start, meetings.back().own.end},
               .meetings = meetings.size()};
  const Nanos origin = fit.span.start;
  const Nanos guess = meetings.front().reference.end - meetings.front().own.end;
  const auto width = [](const Meeting& one) { return one.own.length() + one.reference.length(); };
  std::vector<Sample> samples;
  for (const auto& [own, reference, error, on_device] :
       tightest(meetings, 1 + (meetings.size() / kMostMeetings), width)) {
    const Nanos gap = std::min(own.length(), reference.length()) + (on_device ? 0 : kTimeSlice);
    samples.push_back(
        {static_cast<double>(own.start - origin), static_cast<double>(own.end - origin),
         static_cast<double>(reference.end - own.start - guess + error),
         static_cast<double>(reference.start - own.end - guess - error),
         static_cast<double>(reference.end - own.end - guess), static_cast<double>(gap + error)});
  }

  // The ends of a long transfer, or of one that a scheduler held up, lie further apart.
  constexpr std::size_t kFewestToHalve = 8;
  const std::vector<Sample> close =
      tightest(samples, samples.size() < kFewestToHalve ? 1 : 2,
               [](const Sample& one) { return one.most - one.least; });
  double drift = drift_of_ends(close);
  Lines lines(samples);
  // Twice, because each narrowing of the drift sharpens the next.
  for (int round = 0; round < 2; ++round) lines = Lines(with_close_ends(samples, drift, lines));
  drift = std::clamp(drift, lines.least_drift, lines.most_drift);
  std::vector<double> offsets;
  offsets.reserve(close.size());
  for (const Sample& one : close) offsets.push_back(one.between_ends - (drift * one.end));
  double offset = std::min(std::max(middle(offsets), lines.least(drift)), lines.most(drift));

  constexpr double kUsualGapOfEnds = 20'000;
  constexpr double kMedianDeviations = 3;  // A smaller offset may be only noise.
  for (double& each : offsets) each = std::abs(each - offset);
  const auto unchanged = static_cast<double>(-guess);
  const bool is_possible = lines.least(0) <= unchanged && unchanged <= lines.most(0);
  const bool is_likely =
      std::abs(offset - unchanged) <= kUsualGapOfEnds + (kMedianDeviations * middle(offsets));
  if (is_possible &&
      (trust == Trust::kUnlessContradicted || (trust == Trust::kUnlessEndsDiffer && is_likely))) {
    offset = unchanged;
    drift = 0;
  } else {
    fit.correction = {origin, guess + std::llround(offset), drift};
  }
  // The distance is convex in time, so it is greatest at one end.
  const auto length = static_cast<double>(fit.span.length());
  fit.error = std::llround(
      std::max(lines.furthest(0, offset), lines.furthest(length, offset + (drift * length))));
  fit.drift_error = std::max(lines.most_drift - drift, drift - lines.least_drift);
  return fit;
}

}  // namespace tracewick::trace::ranks
