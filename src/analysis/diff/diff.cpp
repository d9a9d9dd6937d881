#include "analysis/diff/diff.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "analysis/diff/matching.hpp"
#include "analysis/diff/run_costs.hpp"
#include "analysis/median.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis {
namespace {

/// Of a false alarm: once for the step time, and once for all names together.
constexpr double kChance = 0.05;
/// Two runs of one program differ by this much, however steady each is.
constexpr double kLeastShareOfWhole = 0.005;
constexpr double kLeastShareOfItself = 0.05;
constexpr std::size_t kFewestNamesForDrift = 20;

constexpr auto kKinds =
    std::to_array<std::string_view>({"functions", "operators", "kernels", "others"});

std::size_t kind_of(const Subject& subject) {
  const trace::Category category = subject.name.category;
  if (category == trace::Category::kFunction) return 0;
  if (category == trace::Category::kOperator) return 1;
  return is_device_work(category) ? 2 : 3;
}

double change_of(const Match& match) { return match.after.time - match.before.time; }
double larger_time_of(const Match& match) { return std::max(match.before.time, match.after.time); }

std::optional<Margin> margin_for(double chance, std::size_t before, std::size_t after) {
  if (std::min(before, after) < kFewestSamples) return std::nullopt;
  return Margin(chance, before, after);
}

struct Verdict {
  std::optional<std::int64_t> noise;
  bool changed = false;
};

/// Where the noise is known, the typical step must show the change too, and not just a few steps.
Verdict judge(const Match& match, const std::optional<Margin>& margin, double least, double drift) {
  const double change = change_of(match);
  const double direction = change < 0 ? -1 : 1;
  const double drifted = std::max(0.0, direction * drift * match.before.time);
  if (!margin) return {std::nullopt, std::abs(change) > least + drifted};
  const double noise =
      std::max(least, (*margin)(match.before.typical, match.after.typical)) + drifted;
  const double typical_change = match.after.typical.value - match.before.typical.value;
  return {std::llround(noise), std::min(std::abs(change), direction * typical_change) > noise};
}

/// By what share the usual call on the host became slower. That is the machine's doing, or the
/// profiler's, and no one function is to blame for it.
double drift_of(const std::vector<Match>& matches) {
  std::vector<double> ratios;
  for (const auto& [subject, before, after] : matches) {
    if (is_device_work(subject.name.category)) continue;
    if (std::min({before.time, before.calls, after.time, after.calls}) == 0) continue;
    ratios.push_back((after.time / after.calls) / (before.time / before.calls));
  }
  return ratios.size() < kFewestNamesForDrift ? 0 : median_of(std::move(ratios)) - 1;
}

Costs per_loop(RunCosts& run) {
  for (auto& [subject, cost] : run.per_step) cost = cost / static_cast<double>(run.held_loops);
  return run.held_loops == 0 ? Costs{} : std::move(run.per_step);
}

/// A kind that one run lacks altogether was more likely not recorded than not run.
Table drop_one_sided_kinds(Costs& before, Costs& after) {
  Table table{"not_compared", {"kind", "only_in"}};
  for (std::size_t kind = 0; kKinds[kind] != "others"; ++kind) {
    const auto is_of_kind = [kind](const auto& entry) { return kind_of(entry.first) == kind; };
    const bool in_before = std::ranges::any_of(before, is_of_kind);
    if (in_before == std::ranges::any_of(after, is_of_kind)) continue;
    table.add(kKinds[kind], in_before ? "before" : "after");
    std::erase_if(in_before ? before : after, is_of_kind);
  }
  if (before.empty() || after.empty()) before = after = {};
  return table;
}

/// `least` is the smallest change that matters to the whole.
void append_names(std::vector<Match> matches, double least, double drift,
                  std::pair<std::size_t, std::size_t> samples, Tables& tables) {
  std::ranges::sort(matches, {}, [](const Match& one) {
    return std::pair<double, const Subject&>(-std::abs(change_of(one)), one.subject);
  });
  // Bonferroni's correction, for the names that are large enough to be reported at all.
  const auto candidates =
      std::ranges::count_if(matches, [&](const Match& one) { return larger_time_of(one) > least; });
  const std::optional<Margin> margin = margin_for(
      kChance / std::max(1.0, static_cast<double>(candidates)), samples.first, samples.second);

  const std::size_t first = tables.size();
  for (const std::string_view kind : kKinds) {
    tables.push_back({std::string(kind),
                      {"name", "category", "file", "line", "background", "before_ns", "after_ns",
                       "change_ns", "noise_ns", "changed", "before_calls", "after_calls"}});
  }
  for (const Match& one : matches) {
    const trace::Name& name = one.subject.name;
    const Verdict verdict =
        judge(one, margin, std::max(least, kLeastShareOfItself * one.before.time),
              is_device_work(name.category) ? 0 : drift);
    const std::int64_t before = std::llround(one.before.time);
    const std::int64_t after = std::llround(one.after.time);
    tables[first + kind_of(one.subject)].add(
        name.text, name.category_label(), name.file, name.line, one.subject.background, before,
        after, after - before, verdict.noise, verdict.changed, one.before.calls, one.after.calls);
  }
}

Cost whole_of(const RunCosts& run, bool by_step) {
  return by_step ? run.step / static_cast<double>(run.loops)
                 : Cost{static_cast<double>(run.longest_process)};
}

Table losses_of(const RunCosts& before, const RunCosts& after) {
  Table table{"losses", {"run", "kind", "count", "meaning"}};
  for (const RunCosts* run : {&before, &after}) {
    for (const auto& [kind, count] : run->losses.counts()) {
      table.add(run == &before ? "before" : "after", kind, count, trace::meaning_of_loss(kind));
    }
  }
  return table;
}

}  // namespace

Tables diff(const trace::Trace& before, const trace::Trace& after, trace::Progress& progress) {
  trace::expect_fold(before, progress);
  trace::expect_fold(after, progress);
  RunCosts old_run = costs_of_run(before, progress);
  RunCosts new_run = costs_of_run(after, progress);
  const bool by_step = old_run.loops != 0 && new_run.loops != 0;
  if (by_step) {
    add_helpers(before, old_run, progress);
    add_helpers(after, new_run, progress);
  }
  Costs old_costs = by_step ? per_loop(old_run) : std::move(old_run.in_all);
  Costs new_costs = by_step ? per_loop(new_run) : std::move(new_run.in_all);
  Table not_compared = drop_one_sided_kinds(old_costs, new_costs);
  std::vector<Match> matches = match(old_costs, new_costs);
  const double drift = drift_of(matches);

  const Match whole{{}, whole_of(old_run, by_step), whole_of(new_run, by_step)};
  const double least = kLeastShareOfWhole * std::min(whole.before.time, whole.after.time);
  const Verdict verdict =
      judge(whole, margin_for(kChance, by_step ? old_run.step_samples : 0, new_run.step_samples),
            least, 0);
  Table summary{"summary",
                {"basis", "before_steps", "after_steps", "before_ns", "after_ns", "change_ns",
                 "noise_ns", "changed", "host_drift", "before_compile_ns", "after_compile_ns"}};
  const std::int64_t old_time = std::llround(whole.before.time);
  const std::int64_t new_time = std::llround(whole.after.time);
  summary.add(by_step ? "step" : "total", old_run.most_steps, new_run.most_steps, old_time,
              new_time, new_time - old_time, verdict.noise, verdict.changed, drift, old_run.compile,
              new_run.compile);

  Tables tables{std::move(summary)};
  append_names(std::move(matches), least, drift,
               {by_step ? old_run.name_samples : 0, new_run.name_samples}, tables);
  tables.push_back(std::move(not_compared));
  tables.push_back(losses_of(old_run, new_run));
  return tables;
}

}  // namespace tracewick::analysis
