#include "analysis/culprits.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/history/growth.hpp"
#include "analysis/loop.hpp"
#include "trace/coverage.hpp"

namespace tracewick::analysis {
namespace {

struct Culprit {
  trace::Name name;
  trace::Nanos time = 0;
  trace::Nanos whole = 0;
  Number step;
};

/// Blames the outermost call that most steps lack, such as a checkpoint. Failing that, it blames
/// the innermost call that took far longer than usual. In both cases the user's code is preferred.
std::optional<Culprit> of_slowest_step(const trace::Names& names, const trace::Process& process,
                                       const HostSweep& host) {
  const SlowestStep& slowest = host.slowest;
  const auto held_steps = std::ranges::count_if(process.steps.list, [](const trace::Step& step) {
    return step.events != trace::StepEvents::kGone;
  });
  std::optional<std::tuple<bool, bool, trace::Nanos>> best;
  std::optional<Culprit> found;
  for (const trace::Slice& call : slowest.long_calls) {
    const trace::Name& name = names[call.name];
    const bool is_code =
        name.category == trace::Category::kFunction || name.category == trace::Category::kOperator;
    if (!is_code || is_wrapper(name) || is_idle(names.role(call.name))) continue;
    const CallTotals& totals = host.by_name[call.name];
    const trace::Nanos length = call.interval().length();
    const bool is_rare = std::cmp_less_equal(2 * totals.calls, held_steps);
    const trace::Nanos usual = (totals.total - length) / std::max<trace::Nanos>(1, held_steps - 1);
    if (!is_rare && length - usual <= slowest.excess / 2) continue;
    const std::tuple priority(names.meaning(call.name).is_users(), is_rare,
                              is_rare ? length : -length);
    if (best && priority <= *best) continue;
    best = priority;
    found = {name, length, slowest.step.time.length(), slowest.step.number};
  }
  return found;
}

/// The innermost code that holds over half of the loading, the user's own first.
std::optional<Culprit> of_loading(const trace::Names& names, const HostSweep& host) {
  trace::Nanos whole = 0;
  for (const CallTotals& totals : host.by_name) whole = std::max(whole, totals.total_in_loading);
  std::optional<std::pair<bool, trace::Nanos>> best;
  std::optional<Culprit> found;
  for (trace::NameId id = 0; id < host.by_name.size(); ++id) {
    const trace::Nanos time = host.by_name[id].total_in_loading;
    if (time <= whole / 2) continue;
    const std::pair priority(names.meaning(id).is_users(), -time);
    if (best && priority <= *best) continue;
    best = priority;
    found = {names[id], time, whole};
  }
  return found;
}

std::optional<Culprit> of_imports(const trace::Process& process) {
  std::map<std::string, trace::Coverage> by_package;
  trace::Coverage all;
  for (const trace::TimedSpan& import : process.preparation.imports) {
    by_package[import.name.substr(0, import.name.find('.'))].add(import.time);
    all.add(import.time);
  }
  std::optional<Culprit> found;
  for (const auto& [package, times] : by_package) {
    const trace::Nanos time = times.within(process.time);
    if (found && time <= found->time) continue;
    found = {{.text = package}, time, all.within(process.time)};
  }
  return found;
}

/// A thread that works for less than this part of its time has next to nothing to do.
constexpr Nanos kWorkingOneIn = 10;

bool is_work(trace::Category category, trace::Role role) {
  return (category == trace::Category::kFunction || category == trace::Category::kOperator) &&
         !is_idle(role);
}

/// The code with most self time that is not a wait.
std::optional<Culprit> costliest(const trace::Names& names, const auto& self_of) {
  Culprit found;
  for (trace::NameId id = 0; id < names.size(); ++id) {
    if (!is_work(names.category(id), names.role(id))) continue;
    found.whole += self_of(id);
    if (self_of(id) > found.time) found = {names[id], self_of(id), found.whole};
  }
  return found.time > 0 ? std::optional(found) : std::nullopt;
}

std::optional<Culprit> hot_spot_of_all(const trace::Names& names, const HostSweep& host) {
  if (host.by_name.empty()) return std::nullopt;
  return costliest(names, [&host](trace::NameId id) { return host.by_name[id].self; });
}

/// Other threads count only if the main one has next to nothing to do, since their sleeping cannot
/// be told from work.
std::optional<Culprit> hot_spot(const trace::Names& names, const HostSweep& host) {
  if (host.self_on_loop.empty()) return std::nullopt;
  auto on_loop = costliest(names, [&host](trace::NameId id) { return host.self_on_loop[id]; });
  const Nanos all = std::reduce(host.self_on_loop.begin(), host.self_on_loop.end());
  return on_loop && kWorkingOneIn * on_loop->whole > all ? on_loop : hot_spot_of_all(names, host);
}

/// The hot spot from the history, which has the main thread's costliest names over the whole run.
std::optional<Culprit> hot_spot_in(const Stretches& history) {
  std::vector<Nanos> self(history.names.size());
  for (const trace::Stretch& row : history.rows) {
    for (const trace::NameCost& cost : row.names) self[cost.name] += cost.self;
  }
  Culprit found;
  for (std::size_t at = 0; at < self.size(); ++at) {
    const trace::Name& name = history.names[at];
    if (!is_work(name.category, meaning_of(name).role)) continue;
    found.whole += self[at];
    if (self[at] > found.time) found = {name, self[at], found.whole};
  }
  const bool mostly_idles = kWorkingOneIn * found.whole <= std::reduce(self.begin(), self.end());
  return mostly_idles ? std::nullopt : std::optional(found);
}

/// For a slowest step whose events are gone: the code that takes longer in its row than in others.
std::optional<Culprit> of_slowest_row(const Input& input) {
  const LoopRow loop = Loop(input).row();
  const trace::Stretch* const row = input.history.row_of(loop.slowest_step);
  if (loop.slow_steps == 0 || row == nullptr) return std::nullopt;
  std::vector<trace::Stretch> others;
  std::ranges::copy_if(input.history.rows, std::back_inserter(others), [&](const auto& other) {
    return other.steady_steps != 0 && &other != row &&
           other.longest < loop.slowest_ns - ((loop.slowest_ns - loop.busy_median_ns) / 2);
  });
  const Nanos excess = loop.slowest_ns - loop.busy_median_ns;
  // A row has only sums, so its other steps must have added less than the slowest did, or no more
  // than noise.
  constexpr Nanos kStepNoiseOneIn = 4;
  const Nanos of_others =
      row->duration - row->split.idle - loop.slowest_ns - ((row->steps - 1) * loop.busy_median_ns);
  if (of_others > std::max(excess, (row->steps - 1) * loop.busy_median_ns / kStepNoiseOneIn))
    return std::nullopt;
  const Growth growth = growth_between({others, input.history.names},
                                       {{row, 1}, input.history.names}, excess / row->steps);
  if (!growth.code) return std::nullopt;
  const bool holds_the_loop = std::ranges::any_of(row->names, [&](const trace::NameCost& cost) {
    return cost.calls == 0 && input.history.names[cost.name] == *growth.code;
  });
  const trace::Name& code = holds_the_loop && growth.inside ? *growth.inside : *growth.code;
  if (is_idle(meaning_of(code).role)) return std::nullopt;
  return Culprit{code, std::min(growth.code_growth * row->steps, excess), loop.slowest_duration_ns,
                 loop.slowest_step};
}

}  // namespace

void Culprits::add(const Input& input) {
  const auto add_row = [&](const char* kind, const std::optional<Culprit>& one) {
    if (!one) return;
    rows.push_back({.owner = input.owner(),
                    .kind = kind,
                    .step = one->step,
                    .name = one->name.text,
                    .file = one->name.file,
                    .line = one->name.line,
                    .duration_ns = one->time,
                    .whole_ns = one->whole});
  };
  const trace::Names& names = input.part.names;
  const bool has_steps = !input.history.rows.empty() && input.history.rows.front().steps != 0;
  const bool has_lost = input.process.has_lost_events();
  std::optional<Culprit> slowest = of_slowest_step(names, input.process, input.host);
  if (has_steps && has_lost) {
    std::optional<Culprit> in_row = of_slowest_row(input);
    if (!slowest || (in_row && in_row->step != slowest->step)) slowest = std::move(in_row);
  }
  add_row("slowest_step", slowest);
  add_row("loading", of_loading(names, input.host));
  add_row("imports", of_imports(input.process));
  if (input.process.steps.change_threads) add_row("hot_spot", hot_spot_of_all(names, input.host));
  if (has_steps) return;
  const std::optional<Culprit> over_whole_run =
      has_lost ? hot_spot_in(input.history) : std::nullopt;
  add_row("hot_spot", over_whole_run ? over_whole_run : hot_spot(names, input.host));
}

}  // namespace tracewick::analysis
