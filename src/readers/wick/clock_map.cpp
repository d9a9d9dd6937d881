#include "readers/wick/clock_map.hpp"

#include <cmath>

namespace tracewick::readers::wick {
namespace {

using format::ClockSample;

// Far beyond any real value, and small enough that a damaged file cannot overflow a time.
constexpr std::int64_t kMostNanos = std::int64_t{1} << 60U;
constexpr format::Ticks kMostExtrapolated = format::Ticks{1} << 46U;
constexpr long double kSlowestCounter = 1 << 12;  // Nanoseconds a tick.

}  // namespace

ClockMap::ClockMap(std::vector<ClockSample> samples, trace::Nanos offset) {
  std::ranges::sort(samples, {}, &ClockSample::ticks);
  std::vector<ClockSample> rising;
  for (const ClockSample& sample : samples) {
    if (sample.monotonic_ns < 0 || sample.monotonic_ns > kMostNanos) continue;
    if (sample.ticks > kLatestTicks) break;
    if (rising.empty() ||
        (sample.ticks > rising.back().ticks && sample.monotonic_ns > rising.back().monotonic_ns)) {
      rising.push_back(sample);
    }
  }
  if (rising.empty()) rising.push_back({});

  const auto slope_between = [](const ClockSample& first, const ClockSample& last) {
    if (last.ticks == first.ticks) return std::uint64_t{1} << kSlopeBits;
    const long double slope = static_cast<long double>(last.monotonic_ns - first.monotonic_ns) /
                              static_cast<long double>(last.ticks - first.ticks);
    return static_cast<std::uint64_t>(std::ldexp(std::min(slope, kSlowestCounter), kSlopeBits));
  };
  for (std::size_t at = 0; at < rising.size(); ++at) {
    const ClockSample& sample = rising[at];
    const bool last = at + 1 == rising.size();
    // Past the last sample, the rate over the whole recording is the best known.
    lines_.push_back(
        {sample.ticks, last ? kMostExtrapolated : rising[at + 1].ticks - sample.ticks,
         sample.monotonic_ns + offset,
         last ? slope_between(rising.front(), sample) : slope_between(sample, rising[at + 1])});
  }
}

format::Ticks ClockMap::clamp(format::Ticks ticks) const {
  if (ticks <= last_sample()) return std::max(ticks, lines_.front().from);
  return last_sample() + std::min(ticks - last_sample(), kMostExtrapolated);
}

ClockMap::Line ClockMap::line_at(format::Ticks ticks) const {
  return *std::prev(std::ranges::upper_bound(lines_, ticks, {}, &Line::from));
}

}  // namespace tracewick::readers::wick
