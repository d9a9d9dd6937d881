#include "analysis/history/cause_levels.hpp"

#include "analysis/history/growth.hpp"

namespace tracewick::analysis {
namespace {

/// Finds a drift in the cause's time plus a usual step's. A line through the cause alone, which may
/// start from nothing, could begin below zero.
std::optional<Drift> drift_above(double usual, std::span<const Level> of_cause) {
  std::vector<Level> raised(of_cause.begin(), of_cause.end());
  for (Level& level : raised) level.value = std::log(usual + std::exp(level.value));
  return find_drift(raised);
}

/// Rescales the cause's times as if the machine had kept one pace. The rest of each step shows the
/// actual pace.
std::vector<Level> at_one_pace(Rows rows, std::span<const Level> of_cause) {
  std::vector<double> rests;
  rests.reserve(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const double step = as_real(rows[at].duration) / as_real(rows[at].steps);
    rests.push_back(std::max(1.0, step - std::exp(of_cause[at].value)));
  }
  const double usual = trace::median_of(std::vector(rests));
  std::vector<Level> levels(of_cause.begin(), of_cause.end());
  for (std::size_t at = 0; at < levels.size(); ++at)
    levels[at].value += std::log(usual / rests[at]);
  return levels;
}

double usual_time_of_a_call(Rows rows, std::uint32_t name) {
  std::vector<double> times{0};
  for (const Stretch& row : rows) {
    const auto cost = std::ranges::find(row.names, name, &trace::NameCost::name);
    if (cost != row.names.end() && cost->calls > 0)
      times.push_back(as_real(cost->total) / as_real(cost->calls));
  }
  return trace::median_of(std::move(times));
}

}  // namespace

std::vector<Level> levels_of_cause(Rows rows, std::span<const trace::Name> names) {
  const std::size_t ends = rows.size() / kEndsCompared;
  if (ends == 0) return {};
  // The start may have been slow for another reason, so a quicker early window is preferred.
  constexpr std::size_t kFifthsSearched = 3;
  Rows usual = rows.first(ends);
  for (std::size_t at = 0, half = (ends + 1) / 2; at + half <= kFifthsSearched * ends; at += half) {
    const Rows other = rows.subspan(at, half);
    if (kLeastChangeFactor * level_of(other, 1) < level_of(usual, 1)) usual = other;
  }
  const Rows slow = rows.last(ends);
  const double excess = level_of(slow, 1) - level_of(usual, 1);
  if (excess < (kLeastChangeFactor - 1) * level_of(usual, 1)) return {};
  const Growth growth =
      growth_between({unstalled(usual), names}, {unstalled(slow), names}, std::llround(excess));
  if (!growth.code || growth.is_uniform) return {};
  const auto name =
      static_cast<std::uint32_t>(std::ranges::find(names, *growth.code) - names.begin());
  // A floor for the rows in which the code did not run, or was too cheap to be listed.
  constexpr double kFloorOneIn = 20;
  const double least = excess / kFloorOneIn;
  // Unlike its time, the number of its calls has none of the machine's noise.
  const double time_of_a_call = growth.is_called_more ? usual_time_of_a_call(rows, name) : 0;
  std::vector<Level> levels;
  for (const Stretch& row : rows) {
    if (row.names.empty()) return {};
    const auto cost = std::ranges::find(row.names, name, &trace::NameCost::name);
    double time = 0;
    if (cost != row.names.end())
      time = growth.is_called_more ? time_of_a_call * as_real(cost->calls) : as_real(cost->total);
    levels.push_back({std::log(std::max(least, time / as_real(row.steps))), row.steps});
  }
  return levels;
}

std::optional<Drift> drift_of_one_name(Rows rows, std::span<const Level> of_cause) {
  if (of_cause.empty()) return std::nullopt;
  const std::size_t ends = rows.size() / kEndsCompared;
  const double usual = level_of(rows.first(ends), 1);
  std::optional<Drift> own = drift_above(usual, of_cause);
  if (!own) own = drift_above(usual, at_one_pace(rows, of_cause));
  if (!own) return std::nullopt;
  const Rows start = rows.first(std::max(own->from, (ends / 2) + 1));
  const double growth = std::exp(own->last) - std::exp(own->first);
  // Without a flat start, those rows have some of the growth already.
  const double begun = growth * as_real(static_cast<std::int64_t>(start.size() - own->from)) / 2 /
                       as_real(static_cast<std::int64_t>(rows.size() - own->from));
  const double first = level_of(start, 1) - begun;
  if (first <= 0 || growth < (kLeastChangeFactor - 1) * first) return std::nullopt;
  return Drift{own->from, std::log(first), std::log(first + growth)};
}

std::vector<std::size_t> at_their_causes(std::vector<std::size_t> jumps,
                                         std::span<const Level> of_cause) {
  const std::optional<std::size_t> found = clearest_jump(of_cause);
  if (!found) return jumps;
  const std::size_t cut = *found;
  if (jumps.empty()) return {cut};
  const auto distance = [cut](std::size_t at) { return std::max(at, cut) - std::min(at, cut); };
  const std::size_t nearest = std::ranges::min(jumps, {}, distance);
  if (distance(nearest) <= 1) return jumps;
  std::erase_if(jumps, [&](std::size_t at) {
    return at == nearest || distance(at) < std::max(2 * distance(nearest), kFewestRowsApart);
  });
  jumps.insert(std::ranges::upper_bound(jumps, cut), cut);
  return jumps;
}

}  // namespace tracewick::analysis
