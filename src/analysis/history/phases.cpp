#include "analysis/history/phases.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "analysis/costliest_names.hpp"
#include "analysis/history/row_figures.hpp"

namespace tracewick::analysis {
namespace {

/// Work counts as absent from a phase if it is this many times rarer there. It need not be zero,
/// since the rows beside the border may have some steps of the other phase.
constexpr double kTimesRarer = 20;

/// The time per step of the costliest name for which `fits` is true.
double most_in(const Period& period, Nanos trace::NameCost::* time, const auto& fits) {
  std::map<std::uint32_t, Nanos> sums;
  for (const Stretch& row : period.rows) {
    for (const trace::NameCost& cost : row.names) sums[cost.name] += cost.*time;
  }
  Nanos most = 0;
  for (const auto& [name, sum] : sums) {
    if (sum > most && fits(period.names[name])) most = sum;
  }
  return as_real(most) / as_real(sum_of(period.rows, &Stretch::steps));
}

/// The self time per step below which a name is usually too cheap to be listed in a row.
double least_listed(const Period& period) {
  const std::size_t listed = NameCounts().by_self_time;
  std::vector<double> least;
  for (const Stretch& row : period.rows) {
    std::vector<Nanos> times(listed);
    for (const trace::NameCost& cost : row.names) {
      if (!is_device_work(period.names[cost.name].category)) times.push_back(cost.self);
    }
    std::ranges::sort(times, std::greater{});
    least.push_back(as_real(row.names.empty() ? row.duration : times[listed - 1]) /
                    as_real(row.steps));
  }
  return trace::median_of(std::move(least));
}

bool only_first_trains(const Period& one, const Period& other) {
  const auto is_backward = [](const trace::Name& name) {
    const trace::Role role = meaning_of(name).role;
    return role == trace::Role::kBackward || role == trace::Role::kRunsBackward;
  };
  const double time = most_in(one, &trace::NameCost::self, is_backward);
  return time > least_listed(other) &&
         time > kTimesRarer * most_in(other, &trace::NameCost::self, is_backward);
}

/// Whether the steps of `one` lie in a function named for evaluating, and those of `other` do not.
bool only_first_evaluates(const Period& one, const Period& other) {
  constexpr double kNearlyAll = 0.9;
  const double time = most_in(one, &trace::NameCost::total, trace::evaluates);
  return time > kNearlyAll * mean_time(one.rows) &&
         time > kTimesRarer * most_in(other, &trace::NameCost::total, trace::evaluates);
}

}  // namespace

bool begins_new_model(const trace::Steps& steps, std::int64_t step, std::int64_t reach) {
  constexpr std::int64_t kFewestStepsOfAModel = 16;
  const auto count = std::ranges::count_if(steps.list, &trace::Step::has_new_optimizer);
  return count * kFewestStepsOfAModel <= std::ssize(steps.list) &&
         std::ranges::any_of(steps.list, [=](const trace::Step& one) {
           return one.has_new_optimizer &&
                  std::abs(one.number - step) <= std::max<std::int64_t>(2, reach);
         });
}

std::string_view phase_begun(const Period& before, const Period& after) {
  if (only_first_trains(before, after)) return "evaluation";
  if (only_first_trains(after, before)) return "training";
  if (only_first_evaluates(after, before)) return "evaluation";
  return only_first_evaluates(before, after) ? "training" : "";
}

}  // namespace tracewick::analysis
