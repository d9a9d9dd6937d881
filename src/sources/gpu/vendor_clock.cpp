#include "sources/gpu/vendor_clock.hpp"

#include <algorithm>
#include <cmath>

namespace tracewick::gpu {
namespace {

using namespace std::chrono_literals;
using Nanos = VendorClock::Nanos;

constexpr Nanos kSmallestDrift = 200ns;
constexpr Nanos kSmallestStep = 10ms;
/// A device's own clock is fitted to the host's by the vendor, and can be off by milliseconds.
constexpr Nanos kFurthestOutside = 10s;
constexpr std::size_t kMostKnots = 16384;

Nanos monotonic_now() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

std::uint64_t read_cpu_counter() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  std::uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return 0;
#endif
}

VendorClock::Sample VendorClock::sample(const std::function<std::uint64_t()>& read) {
  // The thread may be preempted between the reads, so keep the tightest of a few tries.
  constexpr int kClockReadTries = 4;
  Sample best{.error = Nanos::max()};
  for (int attempt = 0; attempt < kClockReadTries; ++attempt) {
    const Nanos before = monotonic_now();
    const auto vendor = static_cast<std::int64_t>(read());
    const Nanos half = (monotonic_now() - before) / 2;
    if (half < best.error) best = {vendor, before + half, half};
  }
  return best;
}

bool VendorClock::add(Sample sample) {
  if (sample.vendor <= 0) return true;
  Knot knot{sample.vendor, sample.ours};
  if (!knots_.empty() && unit_ == Unit::kNanoseconds) {
    const Knot& last = knots_.back();
    const Nanos off = std::chrono::abs(last.at(knot.vendor) - knot.ours);
    knot.steady = off <= kSmallestDrift + (2 * sample.error);
    knot.stepped = !knot.steady && off > kSmallestStep;
    if (knot.steady) knot.ours = last.at(knot.vendor);
    if (knot.steady && last.steady) knots_.pop_back();
  }
  while (!knots_.empty() && knots_.back().vendor >= knot.vendor) knots_.pop_back();
  if (knots_.size() == kMostKnots) knots_.pop_front();
  knots_.push_back(knot);
  return !knot.stepped;
}

std::optional<Nanos> VendorClock::operator()(std::uint64_t time) const {
  const auto vendor = static_cast<std::int64_t>(time);
  if (knots_.empty() || vendor <= 0) return std::nullopt;
  const auto after = std::ranges::lower_bound(knots_, vendor, {}, &Knot::vendor);
  if (after == knots_.begin() || after == knots_.end()) {
    const Knot& nearest = after == knots_.end() ? knots_.back() : *after;
    if (unit_ == Unit::kTicks || std::abs(vendor - nearest.vendor) > kFurthestOutside.count()) {
      return std::nullopt;
    }
    return nearest.at(vendor);
  }
  if (after->steady) return after->at(vendor);
  const Knot& before = *std::prev(after);
  const double share = static_cast<double>(vendor - before.vendor) /
                       static_cast<double>(after->vendor - before.vendor);
  if (after->stepped) return (share < 0.5 ? before : *after).at(vendor);
  const auto length = static_cast<double>((after->ours - before.ours).count());
  return before.ours + Nanos(std::llround(share * length));
}

}  // namespace tracewick::gpu
