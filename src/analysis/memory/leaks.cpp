#include "analysis/memory/leaks.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace tracewick::analysis {
namespace {

/// Blocks from fewer steps are no leak: a loop keeps the last loss, and a loader prefetches.
constexpr std::int64_t kFewestStepsToSurvive = 4;
constexpr std::size_t kMostSurvivors = 32;
/// A leak has stopped if no block was added for this many times its usual interval.
constexpr std::int64_t kGapsOfAStop = 4;

/// The rate is always in `bytes_per_step`. The caller converts it for a process without steps.
std::optional<MemorySurvivorRow> survivor_of(const trace::Holder& holder,
                                             const trace::MemoryAccount& account) {
  // A function's leak is freed when it returns, so only the peak may still show it.
  const trace::Held& held =
      holder.at_end.birth_steps >= kFewestStepsToSurvive ? holder.at_end : holder.at_peak;
  if (held.birth_steps < kFewestStepsToSurvive) {
    if (holder.swollen == 0) return std::nullopt;
    return MemorySurvivorRow{.bytes = holder.swollen,
                             .bytes_per_step = holder.swelling_per_step,
                             .swelling = true,
                             .ongoing = true};
  }
  const std::int64_t span = held.last_step - held.first_step;
  const std::int64_t gap = std::max<std::int64_t>(1, span / (held.birth_steps - 1));
  return MemorySurvivorRow{.bytes = held.bytes,
                           .bytes_per_step = held.bytes / (span + gap),
                           .steps = held.birth_steps,
                           .ongoing = account.sampled_steps - held.last_step <= kGapsOfAStop * gap};
}

std::vector<MemorySurvivorRow> survivors_of(const Input& input,
                                            const trace::MemoryAccount& account) {
  std::vector<MemorySurvivorRow> rows;
  for (const trace::Holder& holder : account.holders) {
    if (std::optional<MemorySurvivorRow> row = survivor_of(holder, account)) {
      row->place = place_of(holder, input.process.history.memory.names);
      rows.push_back(std::move(*row));
    }
  }
  // Sum by source line: a model's layers leak alike, and the leak is large only in total.
  std::map<std::pair<HolderPlace, bool>, MemorySurvivorRow> sums;
  for (MemorySurvivorRow& row : ranked(std::move(rows), &MemorySurvivorRow::bytes)) {
    const HolderPlace line{row.place.category, row.place.name, row.place.file, row.place.line};
    const auto [sum, is_new] = sums.try_emplace({line, row.swelling}, row);
    if (is_new) continue;
    sum->second.bytes += row.bytes;
    sum->second.bytes_per_step =
        sum->second.bytes_per_step.value_or(0) + row.bytes_per_step.value_or(0);
  }
  rows = {};
  for (auto& [line, row] : sums) {
    row.owner = input.owner();
    row.device = account.device;
    row.sampled = account.sampled_steps != 0;
    if (account.step_time != 0) {
      constexpr Nanos kSecond = 1'000'000'000;
      row.bytes_per_second =
          std::exchange(row.bytes_per_step, {}).value_or(0) * (kSecond / account.step_time);
      row.steps.reset();
    }
    rows.push_back(std::move(row));
  }
  rows = ranked(std::move(rows), &MemorySurvivorRow::bytes);
  rows.resize(std::min(rows.size(), kMostSurvivors));
  return rows;
}

}  // namespace

void Leaks::add(const Input& input) {
  const trace::Memory& memory = input.process.history.memory;
  for (const trace::MemoryAccount& account : memory.accounts) {
    // Too short a sample says nothing of what survives.
    if (account.sampled_steps != 0 && account.sampled_steps <= kFewestStepsToSurvive) continue;
    watches.push_back({input.owner(), account.device, unless_zero(account.sampled_steps)});
    std::ranges::move(survivors_of(input, account), std::back_inserter(survivors));
    for (const trace::Holder& holder : account.holders) {
      if (holder.graph_steps == 0 || !holder.operation || holder.frames.empty()) continue;
      const trace::Name& function = memory.names[holder.frames.back().name];
      graphs.push_back({input.owner(), memory.names[*holder.operation].text, function.text,
                        function.file, function.line});
    }
  }
}

void Leaks::finish(Tables& tables) {
  tables.emplace_back("memory_survivors", std::move(survivors));
  tables.emplace_back("kept_graphs", std::move(graphs));
  tables.emplace_back("memory_watches", std::move(watches));
}

}  // namespace tracewick::analysis
