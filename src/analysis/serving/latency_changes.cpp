#include "analysis/serving/latency_changes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace tracewick::analysis::serving {
namespace {

/// Fewer samples give no 95% confidence interval for a median.
constexpr std::int64_t kFewestForAMedian = 6;
/// Two runs on one machine differ by a few per cent, however many samples each has.
constexpr double kLeastChange = 0.05;

struct LatencyChangeRow {
  std::string subject, name, metric;
  std::int64_t before_count = 0, after_count = 0;
  Nanos before_ns = 0, after_ns = 0, change_ns = 0;  ///< Of the median.
  std::optional<bool> changed;
  Nanos before_p99_ns = 0, after_p99_ns = 0;
  TRACEWICK_FIELDS(subject, name, metric, before_count, after_count, before_ns, after_ns, change_ns,
                   changed, before_p99_ns, after_p99_ns)
};

using LatencyKey = std::tuple<std::string, std::string, std::string>;

std::map<LatencyKey, const Distribution*> latencies_of(const Summary& run) {
  std::map<LatencyKey, const Distribution*> all;
  for (const auto& [key, times] : run.get<Requests>().latencies)
    all[{"request", key.first, key.second}] = &times;
  for (const auto& [kind, totals] : run.get<EngineSteps>().by_kind)
    all[{"engine_step", std::string(label_of(kind)), "duration"}] = &totals.times;
  for (const auto& [name, times] : run.get<Spans>().by_name)
    all[{"span", name, "duration"}] = &times;
  return all;
}

/// The 95% confidence interval of the median, from the order statistics around it.
Interval bounds_of_median(const Distribution& times) {
  constexpr double kHalfWidthPercent = 98;  // 100 * 1.96 / 2, by the normal approximation.
  const double width = kHalfWidthPercent / std::sqrt(static_cast<double>(times.count()));
  const int points = std::min(50, static_cast<int>(std::ceil(width)));
  return {times.percentile(50 - points).value_or(0), times.percentile(50 + points).value_or(0)};
}

std::optional<bool> has_median_changed(const Distribution& before, const Distribution& after) {
  if (std::min(before.count(), after.count()) < kFewestForAMedian) return std::nullopt;
  const Interval old = bounds_of_median(before);
  const Interval now = bounds_of_median(after);
  const auto gap = static_cast<double>(std::max(now.start - old.end, old.start - now.end));
  return gap > kLeastChange * static_cast<double>(before.percentile(50).value_or(0));
}

}  // namespace

Table latency_changes(const Summary& before, const Summary& after) {
  std::vector<LatencyChangeRow> rows;
  const auto old_latencies = latencies_of(before);
  for (const auto& [key, times] : latencies_of(after)) {
    const auto found = old_latencies.find(key);
    if (found == old_latencies.end()) continue;
    const auto& [subject, name, metric] = key;
    const Percentiles old = Percentiles::of(*found->second);
    const Percentiles now = Percentiles::of(*times);
    rows.push_back({subject, name, metric, old.count, now.count, old.p50_ns, now.p50_ns,
                    now.p50_ns - old.p50_ns, has_median_changed(*found->second, *times), old.p99_ns,
                    now.p99_ns});
  }
  return {"latencies", std::move(rows)};
}

}  // namespace tracewick::analysis::serving
