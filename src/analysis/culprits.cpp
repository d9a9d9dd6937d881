#include "analysis/culprits.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/code_names.hpp"
#include "trace/coverage.hpp"

namespace tracewick::analysis {
namespace {

struct Culprit {
  trace::Name name;
  trace::Nanos time = 0;
  trace::Nanos whole = 0;
  Cell step;
};

/// The outermost call that most steps lack, such as a checkpoint. Failing that, the innermost that
/// took far longer than usual. The user's own code goes first in both.
std::optional<Culprit> of_slowest_step(const trace::Names& names, const trace::Process& process,
                                       const HostSweep& host) {
  const SlowestStep& slowest = host.slowest;
  const auto held_steps = std::ranges::count_if(
      process.steps.list, [&](const trace::Step& step) { return host.detail.covers(step.time); });
  std::optional<std::tuple<bool, bool, trace::Nanos>> best;
  std::optional<Culprit> found;
  for (const trace::Slice& call : slowest.long_calls) {
    const trace::Name& name = names[call.name];
    const bool is_code =
        name.category == trace::Category::kFunction || name.category == trace::Category::kOperator;
    // A decorator's wrapper names nothing.
    if (!is_code || (name.text.find("<locals>") != std::string::npos && !is_users(name))) continue;
    const CallTotals& totals = host.by_name[call.name];
    const trace::Nanos length = call.interval().length();
    const bool is_rare = std::cmp_less_equal(2 * totals.calls, held_steps);
    const trace::Nanos usual = (totals.total - length) / std::max<trace::Nanos>(1, held_steps - 1);
    if (!is_rare && length - usual <= slowest.excess / 2) continue;
    const std::tuple standing(is_users(name), is_rare, is_rare ? length : -length);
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
    const std::pair standing(is_users(names[id]), -time);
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

}  // namespace

void Culprits::add(const trace::Part& part, const trace::Process& process, const HostSweep& host) {
  const auto add_row = [&](std::string_view kind, const std::optional<Culprit>& one) {
    if (!one) return;
    rows_.add(process.pid, process.rank, kind, one->step, one->name.text, one->name.file,
              one->name.line, one->time, one->whole);
  };
  add_row("slowest_step", of_slowest_step(part.names, process, host));
  add_row("loading", of_loading(part.names, host));
  add_row("imports", of_imports(process));
}

void Culprits::merge(Culprits&& other) {
  Culprits rest = std::move(other);
  rows_.take_rows(rest.rows_);
}

}  // namespace tracewick::analysis
