#include "analysis/history/history.hpp"

#include <algorithm>

#include "analysis/table_types.hpp"

namespace tracewick::analysis {
namespace {

struct HistoryRow {
  Owner owner;
  Number first_step;
  std::int64_t steps = 0, steady_steps = 0;
  bool warm_up = false;  ///< None of its steps is steady.
  Moment start_ns;
  Nanos duration_ns = 0;
  Number min_ns, max_ns, max_step, deviation_ns, typical_ns;
  std::int64_t split_steps = 0;
  Nanos split_ns = 0;  ///< What the parts sum to.
  TimeParts parts;
  Number idle_ns, wait_ns, transfer_ns, late_ns;
  Number gpu_busy_ns, gpu_idle_ns, gpu_comm_ns, resident_bytes, allocated_bytes;
  Number with_workers_bytes, mapped_bytes, limit_bytes, free_bytes;
  TRACEWICK_FIELDS(owner, first_step, steps, steady_steps, warm_up, start_ns, duration_ns, min_ns,
                   max_ns, max_step, deviation_ns, typical_ns, split_steps, split_ns, parts,
                   idle_ns, wait_ns, transfer_ns, late_ns, gpu_busy_ns, gpu_idle_ns, gpu_comm_ns,
                   resident_bytes, allocated_bytes, with_workers_bytes, mapped_bytes, limit_bytes,
                   free_bytes)
};

struct HistoryNameRow {
  Owner owner;
  Number first_step;
  Moment start_ns;
  std::string name, category, file;
  std::uint32_t line = 0;
  std::int64_t calls = 0;
  Nanos self_ns = 0, total_ns = 0;
  TRACEWICK_FIELDS(owner, first_step, start_ns, name, category, file, line, calls, self_ns,
                   total_ns)
};

HistoryRow history_row(const Owner& owner, const trace::Stretch& stretch,
                       const std::optional<RankWaits>& waits) {
  HistoryRow row{.owner = owner,
                 .steps = stretch.steps,
                 .steady_steps = stretch.steady_steps,
                 .warm_up = stretch.steps != 0 && stretch.steady_steps == 0,
                 .start_ns = stretch.time.start,
                 .duration_ns = stretch.duration,
                 .typical_ns = unless_zero(stretch.typical),
                 .split_steps = stretch.split_steps,
                 .split_ns = stretch.split.time,
                 .gpu_busy_ns = stretch.gpu_busy,
                 .resident_bytes = unless_zero(stretch.resident_bytes),
                 .allocated_bytes = unless_zero(stretch.allocated_bytes),
                 .with_workers_bytes = unless_zero(stretch.memory.with_workers),
                 .mapped_bytes = unless_zero(stretch.memory.mapped),
                 .limit_bytes = unless_zero(stretch.memory.limit),
                 .free_bytes = unless_zero(stretch.memory.free)};
  if (stretch.steps != 0) row.first_step = stretch.first_step;
  if (stretch.steps != 0 && (stretch.longest != 0 || stretch.duration == 0)) {
    row.min_ns = stretch.shortest;
    row.max_ns = stretch.longest;
    row.max_step = stretch.longest_step;
    row.deviation_ns = stretch.deviation;
  }
  if (stretch.split.time != 0 || stretch.split_steps != 0) {
    row.parts = parts_of(stretch.split);
    row.idle_ns = stretch.split.idle;
  }
  if (stretch.gpu_busy) {
    row.gpu_idle_ns = stretch.duration - *stretch.gpu_busy;
    row.gpu_comm_ns = std::min(stretch.gpu_communication, *stretch.gpu_busy);
  }
  if (waits)
    std::tie(row.wait_ns, row.transfer_ns, row.late_ns) =
        std::tie(waits->wait, waits->transfer, waits->late);
  return row;
}

void add_name_rows(const Owner& owner, Stretches history, std::vector<HistoryNameRow>& rows) {
  history.drop_cheaper_names();
  for (const trace::Stretch& stretch : history.rows) {
    for (const trace::NameCost& cost : ranked(stretch.names, &trace::NameCost::self)) {
      const trace::Name& name = history.names[cost.name];
      rows.push_back({owner, stretch.steps == 0 ? Number() : stretch.first_step, stretch.time.start,
                      name.text, std::string(name.category_label()), name.file, name.line,
                      cost.calls, cost.self, cost.total});
    }
  }
}

bool has_steps(const History::Process& process) {
  return process.stretches.rows.front().steps != 0;
}

}  // namespace

void History::add(const Input& input) {
  is_brief = input.is_brief;
  std::ranges::copy(input.changes, std::back_inserter(changes));
  const trace::Process& process = input.process;
  if (input.history.rows.empty() || trace::is_loader_worker(process.name)) return;
  Stretches& kept = processes.emplace_back(input.owner(), input.history).stretches;
  // Without the events, the names are all that can explain a straggler.
  if (!process.has_lost_events() || process.communication.groups.empty()) kept.drop_cheaper_names();
}

void History::add_tables(Tables& tables) const {
  // If any process has steps, those without are its launcher and its workers, and are left out.
  const bool any_has_steps = std::ranges::any_of(processes, has_steps);
  std::vector<HistoryRow> rows;
  std::vector<HistoryNameRow> names;
  // Ranks run the same code, and a large job's names would outweigh all its other tables.
  constexpr std::size_t kMostProcessesWithNames = 16;
  const auto loops = static_cast<std::size_t>(std::ranges::count_if(processes, has_steps));
  const std::size_t one_in =
      (((any_has_steps ? loops : processes.size()) - 1) / kMostProcessesWithNames) + 1;
  std::size_t seen = 0;
  for (const Process& process : processes) {
    if (any_has_steps && !has_steps(process)) continue;
    const std::vector<trace::Stretch>& stretches = process.stretches.rows;
    for (std::size_t at = 0; at < stretches.size(); ++at) {
      rows.push_back(history_row(process.owner, stretches[at],
                                 process.waits.empty() ? std::nullopt : process.waits[at]));
    }
    if (seen++ % one_in == 0 && !is_brief) add_name_rows(process.owner, process.stretches, names);
  }
  tables.emplace_back("history", std::move(rows));
  tables.emplace_back("history_names", std::move(names));
  tables.emplace_back("changes", changes);
}

}  // namespace tracewick::analysis
