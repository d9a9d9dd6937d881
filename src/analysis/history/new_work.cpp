#include "analysis/history/new_work.hpp"

#include <algorithm>
#include <cstdint>
#include <map>

namespace tracewick::analysis {
namespace {

struct Sightings {
  std::size_t first_row = 0;
  std::size_t rows = 0;
  std::int64_t last_step = 0;
  std::int64_t longest_gap = 0;  ///< In steps.
  trace::Nanos time = 0;
  /// Its time per step in the second row that has it, since the first may have it in only some
  /// steps.
  double second_time_of_a_step = 0;
};

}  // namespace

std::optional<NewWork> find_new_work(std::span<const trace::Stretch> rows,
                                     std::span<const trace::Name> names) {
  constexpr std::size_t kFewestSightings = 4;
  // Before it began, the function must have been absent for this many of its longest gaps.
  // Otherwise it may be periodic work of the whole run.
  constexpr std::int64_t kGapsBefore = 3;
  // Each side must be at least a tenth of the run. Otherwise the work may be just a final phase.
  constexpr std::int64_t kSideDivisor = 10;
  std::map<std::uint32_t, Sightings> all;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (rows[at].names.empty()) return std::nullopt;
    const std::int64_t step = rows[at].first_step;
    for (const trace::NameCost& cost : rows[at].names) {
      Sightings& seen =
          all.try_emplace(cost.name, Sightings{.first_row = at, .last_step = step}).first->second;
      if (++seen.rows == 2)
        seen.second_time_of_a_step =
            static_cast<double>(cost.total) / static_cast<double>(rows[at].steps);
      seen.longest_gap = std::max(seen.longest_gap, step - seen.last_step);
      seen.last_step = step;
      seen.time += cost.total;
    }
  }
  std::optional<NewWork> costliest;
  for (const auto& [name, seen] : all) {
    const std::int64_t begun = rows[seen.first_row].first_step;
    const std::int64_t before = begun - rows.front().first_step;
    const std::int64_t after = rows.back().first_step + rows.back().steps - begun;
    // It goes on if it was last seen within 1.5 of its longest gaps from the end.
    const bool goes_on = 2 * (rows.back().first_step - seen.last_step) <= 3 * seen.longest_gap;
    if (seen.rows < kFewestSightings || !goes_on || before < kGapsBefore * seen.longest_gap ||
        kSideDivisor * std::min(before, after) < before + after ||
        !meaning_of(names[name]).is_users()) {
      continue;
    }
    const double time = static_cast<double>(seen.time) / static_cast<double>(after);
    const bool is_sudden =
        seen.first_row + seen.rows == rows.size() && 2 * seen.second_time_of_a_step > time;
    if (!costliest || time > costliest->time_of_a_step)
      costliest = {seen.first_row, time, is_sudden};
  }
  return costliest;
}

}  // namespace tracewick::analysis
