#include "analysis/culprits.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "trace/coverage.hpp"

namespace tracewick::analysis {
namespace {

struct Culprit {
  trace::Name name;
  trace::Nanos time = 0;
  trace::Nanos whole = 0;
  Number step;
};

/// The outermost call that most steps lack, such as a checkpoint. Failing that, the innermost that
/// took far longer than usual. The user's own code goes first in both.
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
    const std::tuple standing(names.meaning(call.name).is_users(), is_rare,
                              is_rare ? length : -length);
    if (best && standing <= *best) continue;
    best = standing;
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
    const std::pair standing(names.meaning(id).is_users(), -time);
    if (best && standing <= *best) continue;
    best = standing;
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

/// The code with most self time that is not a wait. Other threads count only if the main one has
/// next to nothing to do, since nothing tells their own sleeping from work.
std::optional<Culprit> hot_spot(const trace::Names& names, const HostSweep& host) {
  constexpr Nanos kWorkingOneIn = 10;
  const auto costliest = [&names](const auto& self_of) {
    Culprit found;
    for (trace::NameId id = 0; id < names.size(); ++id) {
      const trace::Category category = names.category(id);
      if (category != trace::Category::kFunction && category != trace::Category::kOperator)
        continue;
      if (is_idle(names.role(id))) continue;
      found.whole += self_of(id);
      if (self_of(id) > found.time) found = {names[id], self_of(id), found.whole};
    }
    return found;
  };
  if (host.self_on_loop.empty()) return std::nullopt;
  const Culprit on_loop = costliest([&host](trace::NameId id) { return host.self_on_loop[id]; });
  const Nanos all = std::reduce(host.self_on_loop.begin(), host.self_on_loop.end());
  const Culprit found =
      kWorkingOneIn * on_loop.whole > all
          ? on_loop
          : costliest([&host](trace::NameId id) { return host.by_name[id].self; });
  return found.time > 0 ? std::optional(found) : std::nullopt;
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
  add_row("slowest_step", of_slowest_step(names, input.process, input.host));
  add_row("loading", of_loading(names, input.host));
  add_row("imports", of_imports(input.process));
  if (input.process.steps.list.empty()) add_row("hot_spot", hot_spot(names, input.host));
}

}  // namespace tracewick::analysis
