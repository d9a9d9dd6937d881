#include "analysis/history/growth.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/costliest_names.hpp"
#include "analysis/history/row_figures.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis {
namespace {

using trace::SplitTimes;

/// One name's figures per step: [0] in the usual period, and [1] in the slow one.
struct NameGrowth {
  const trace::Name* name = nullptr;
  std::array<double, 2> self{};
  std::array<double, 2> total{};
  std::array<double, 2> calls{};

  [[nodiscard]] double of_self() const { return self[1] - self[0]; }
  [[nodiscard]] double of_total() const { return total[1] - total[0]; }
};

std::vector<NameGrowth> names_side_by_side(const std::array<Period, 2>& periods) {
  // Hosts may keep the same program in different folders.
  std::map<std::tuple<trace::Category, std::string_view, std::string_view, std::uint32_t>,
           NameGrowth>
      all;
  for (std::size_t side = 0; side < periods.size(); ++side) {
    double steps = 0;
    for (const trace::Stretch& row : periods[side].rows)
      steps += row.names.empty() ? 0 : static_cast<double>(row.steps);
    if (steps == 0) return {};
    for (const trace::Stretch& row : periods[side].rows) {
      for (const trace::NameCost& cost : row.names) {
        const trace::Name& name = periods[side].names[cost.name];
        NameGrowth& one = all[{name.category, name.text, trace::file_name(name.file), name.line}];
        one.name = &name;
        one.self[side] += static_cast<double>(cost.self) / steps;
        one.total[side] += static_cast<double>(cost.total) / steps;
        one.calls[side] += static_cast<double>(cost.calls) / steps;
      }
    }
  }
  std::vector<NameGrowth> list;
  list.reserve(all.size());
  for (const auto& [key, one] : all) list.push_back(one);
  return list;
}

void find_part(const Period& usual, const Period& slow, double least, Growth& growth) {
  const auto consider = [&](std::string_view part, const auto& time_of, const auto& steps_of) {
    std::array<double, 2> means{};
    for (const Period* const period : {&usual, &slow}) {
      double time = 0;
      double steps = 0;
      for (const trace::Stretch& row : period->rows) {
        time += static_cast<double>(time_of(row));
        steps += static_cast<double>(steps_of(row));
      }
      if (steps == 0) return;
      means[period == &slow ? 1 : 0] = time / steps;
    }
    if (growth.part.empty() && means[1] - means[0] > least) growth.part = part;
  };
  // The GPU comes first. If it has more to do, the host just waits for it, in whichever part.
  consider(
      "gpu_busy_ns",
      [](const trace::Stretch& row) { return row.gpu_busy.value_or(0) - row.gpu_communication; },
      [](const trace::Stretch& row) { return row.gpu_busy ? row.steps : 0; });
  consider(
      "gpu_comm_ns", [](const trace::Stretch& row) { return row.gpu_communication; },
      [](const trace::Stretch& row) { return row.gpu_busy ? row.steps : 0; });
  const auto split_steps = [](const trace::Stretch& row) { return row.split_steps; };
  for (const auto& [column, part] :
       {std::pair("compile_ns", &SplitTimes::compile), std::pair("gc_ns", &SplitTimes::gc),
        std::pair("data_ns", &SplitTimes::data),
        std::pair("collective_ns", &SplitTimes::collectives),
        std::pair("sync_ns", &SplitTimes::sync),
        std::pair("operator_ns", &SplitTimes::operators)}) {
    consider(
        column, [share = part](const trace::Stretch& row) { return row.split.*share; },
        split_steps);
  }
  consider(
      "python_ns", [](const trace::Stretch& row) { return row.split.python() - row.split.idle; },
      split_steps);
}

/// The user's functions that hold the excess lie on one stack. The one that grew most relative to
/// its size is the cause, and not a helper that it shares with others. Among near equals, the
/// outermost new function wins, or else the innermost.
const NameGrowth* function_to_blame(const std::vector<NameGrowth>& all, double least) {
  constexpr double kNearlyEqual = 0.9;
  std::vector<const NameGrowth*> candidates;
  for (const NameGrowth& one : all) {
    if (one.of_total() > least && meaning_of(*one.name).is_users()) candidates.push_back(&one);
  }
  if (candidates.empty()) return nullptr;
  const auto share_grown = [](const NameGrowth* one) { return one->of_total() / one->total[1]; };
  const double most = share_grown(std::ranges::max(candidates, {}, share_grown));
  std::erase_if(candidates,
                [&](const NameGrowth* one) { return share_grown(one) < kNearlyEqual * most; });
  return std::ranges::max(candidates, {}, [](const NameGrowth* one) {
    return std::pair(one->total[0] == 0 ? one->total[1] : -one->total[1], one->of_self());
  });
}

/// Whether a function of the user's may have run without being among a row's costliest.
bool may_hide_users(const Period& period) {
  std::vector<bool> is_users;
  is_users.reserve(period.names.size());
  for (const trace::Name& name : period.names) is_users.push_back(meaning_of(name).is_users());
  return std::ranges::all_of(period.rows, [&](const trace::Stretch& row) {
    const auto count = std::ranges::count_if(
        row.names, [&](const trace::NameCost& cost) { return is_users[cost.name]; });
    return row.names.empty() || std::cmp_greater_equal(count, NameCounts().users_by_total_time);
  });
}

/// Whether a function lasts for nearly the whole step, and grew only by what it calls.
bool only_encloses(const NameGrowth& function, const Period& slow, double least) {
  constexpr double kNearlyAll = 0.95;
  const double time = as_real(sum_of(slow.rows, &Stretch::duration));
  const double steps = as_real(sum_of(slow.rows, &Stretch::steps));
  return function.of_self() <= least && function.total[1] * steps >= kNearlyAll * time;
}

/// Whether a helper that several functions share grew under only one of them. A slower machine
/// would slow it under all.
bool grew_under_one_caller(const NameGrowth* helper, const NameGrowth* caller) {
  constexpr double kNearlyAll = 0.9;
  constexpr double kFarFromAll = 0.75;
  return helper != nullptr && caller != nullptr &&
         caller->of_total() > kNearlyAll * helper->of_self() &&
         caller->total[0] < kFarFromAll * helper->self[0];
}

/// `suspect`, if not null, holds over half of the excess.
bool is_uniform(const std::vector<NameGrowth>& all, double excess, const NameGrowth* suspect) {
  constexpr std::size_t kFewestNames = 6;
  constexpr double kFarMore = 3;
  double whole = 0;
  std::vector<double> shares_grown;
  for (const NameGrowth& one : all) {
    if (is_device_work(one.name->category)) continue;
    whole += one.self[0];
    if (one.self[0] > 0 && one.self[1] > 0) shares_grown.push_back(one.of_self() / one.self[0]);
  }
  const auto grown = std::ranges::count_if(
      shares_grown, [&](double share) { return share > excess / whole / kFarMore; });
  // At least two thirds of the names must have grown.
  if (shares_grown.size() < kFewestNames || 3 * grown < 2 * std::ssize(shares_grown)) return false;
  // Colder caches slow the small calls beside a function that has grown, but far less than that
  // function grew.
  return suspect == nullptr || suspect->of_total() < kFarMore *
                                                         trace::median_of(std::move(shares_grown)) *
                                                         suspect->total[0];
}

}  // namespace

Growth growth_between(const Period& usual, const Period& slow, trace::Nanos excess) {
  const double least = static_cast<double>(excess) / 2;
  Growth growth;
  find_part(usual, slow, least, growth);
  const std::vector<NameGrowth> all = names_side_by_side({usual, slow});
  const bool is_on_gpu = growth.part.starts_with("gpu");
  const NameGrowth* innermost = nullptr;
  for (const NameGrowth& one : all) {
    if (is_device_work(one.name->category) == is_on_gpu && one.of_self() > least &&
        (innermost == nullptr || one.of_self() > innermost->of_self())) {
      innermost = &one;
    }
  }
  // The code behind a wait for the loader runs in its workers.
  if (innermost != nullptr && growth.part == "data_ns" &&
      is_idle(meaning_of(*innermost->name).role))
    innermost = nullptr;
  const NameGrowth* function = is_on_gpu ? nullptr : function_to_blame(all, least);
  if (function != nullptr && only_encloses(*function, slow, least)) function = nullptr;
  const NameGrowth* const code = function != nullptr ? function : innermost;
  if (code != nullptr) {
    growth.code = *code->name;
    growth.code_growth = std::llround(code->of_total());
    growth.is_new = code == function && code->total[0] == 0 && !may_hide_users(usual);
    if (innermost != nullptr && innermost != code) growth.inside = *innermost->name;
  }
  constexpr double kNearlyAll = 0.9;
  growth.is_in_one_function = innermost != nullptr && meaning_of(*innermost->name).is_users() &&
                              innermost->of_self() > kNearlyAll * static_cast<double>(excess);
  // A slower machine makes no more calls.
  growth.is_called_more =
      function != nullptr && function->calls[0] > 0 && function->calls[1] > 2 * function->calls[0];
  if (is_on_gpu || growth.is_new || growth.is_called_more ||
      grew_under_one_caller(innermost, function))
    return growth;
  growth.is_uniform = is_uniform(all, static_cast<double>(excess), code);
  growth.is_in_usual_operators =
      growth.part == "operator_ns" && (code == nullptr || code->of_total() < code->total[0]);
  return growth;
}

}  // namespace tracewick::analysis
