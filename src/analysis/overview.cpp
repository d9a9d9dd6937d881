#include "analysis/overview.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

namespace tracewick::analysis {
namespace {

/// Events that were filtered or overwritten cost time too. Their kind is unknown, so they are
/// priced as calls.
std::optional<trace::Nanos> tracing_cost(const trace::Part& part, const trace::Process& process,
                                         const HostSweep& host) {
  if (!process.costs) return std::nullopt;
  std::uint64_t calls = part.losses.count("ring_overwritten") +
                        part.losses.count("filtered_short") + part.losses.count("filtered_deep");
  std::uint64_t operators = 0;
  for (trace::NameId id = 0; id < host.by_name.size(); ++id) {
    (part.names.category(id) == trace::Category::kOperator ? operators : calls) +=
        host.by_name[id].calls;
  }
  return std::llround((static_cast<double>(calls) * process.costs->call_ns) +
                      (static_cast<double>(operators) * process.costs->operator_ns));
}

}  // namespace

void Overview::add(const trace::Part& part, const trace::Process& process, const HostSweep& host) {
  const bool has_steps = process.steps.source != trace::StepSource::kNone;
  processes_.add(process.pid, process.rank, label_of(process.state), process.name, process.host,
                 process.time.start, process.time.length(),
                 has_steps ? std::optional(label_of(process.steps.source)) : std::nullopt,
                 tracing_cost(part, process, host));
  starts_.push_back({process.clock, process.pid, process.time.start});
  for (const trace::Ending& ending : process.endings) {
    failures_.push_back({process.clock, ending.pid, ending.time});
  }
  for (const auto& [tid, slice] : host.open_calls) {
    const trace::Name& name = part.names[slice.name];
    open_calls_.add(process.pid, process.rank, process.host, tid, name.category_label(), name.text,
                    name.file, name.line, slice.start, slice.interval().length());
  }
}

void Overview::merge(Overview&& other) {
  Overview rest = std::move(other);
  processes_.take_rows(rest.processes_);
  open_calls_.take_rows(rest.open_calls_);
  losses_.merge(rest.losses_);
  std::ranges::move(rest.starts_, std::back_inserter(starts_));
  std::ranges::move(rest.failures_, std::back_inserter(failures_));
}

void Overview::settle_states(Table& processes) const {
  using trace::ProcessState;
  const auto column = std::ranges::find(processes.columns, "state") - processes.columns.begin();
  std::map<Sighting, Cell*> states;
  for (std::size_t row = 0; row < starts_.size(); ++row) {
    states[starts_[row]] = &processes.rows.at(row).at(column);
  }
  for (const Sighting& failure : failures_) {
    // Pids are reused, so it is the latest of those that had begun by then.
    const auto after = states.upper_bound(failure);
    if (after == states.begin()) continue;
    const auto& [start, state] = *std::prev(after);
    if (start.clock == failure.clock && start.pid == failure.pid &&
        *state == to_cell(label_of(ProcessState::kUnknown))) {
      *state = to_cell(label_of(ProcessState::kDied));
    }
  }
}

Table losses_table(const trace::Losses& losses) {
  Table table{"losses", {"kind", "count", "meaning"}};
  for (const auto& [kind, count] : losses.counts()) {
    table.add(kind, count, trace::meaning_of_loss(kind));
  }
  return table;
}

void Overview::append_to(Tables& tables) const {
  settle_states(tables.emplace_back(processes_));
  tables.push_back(open_calls_);
  tables.push_back(losses_table(losses_));
}

}  // namespace tracewick::analysis
