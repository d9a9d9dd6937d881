#include "analysis/memory/memory.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "trace/text.hpp"

namespace tracewick::analysis {
namespace {

using trace::Held;
using trace::Holder;
using trace::MemoryAccount;

Number step_or_null(std::int64_t step) { return step < 0 ? Number() : step; }

MemoryHolderRow holder_row(const Holder& holder, const Held& held,
                           std::span<const trace::Name> names) {
  MemoryHolderRow row{.place = place_of(holder, names),
                      .bytes = held.bytes,
                      .blocks = unless_zero(held.blocks),
                      .phase = holder.phase,
                      .earlier = holder.is_earlier};
  if (!holder.is_earlier) {
    row.first_step = step_or_null(held.first_step);
    row.last_step = step_or_null(held.last_step);
  }
  for (std::size_t at = 0; at + 1 < holder.frames.size(); ++at) {
    trace::Name caller = names[holder.frames[at].name];
    if (holder.frames[at].line != 0) caller.line = holder.frames[at].line;
    row.callers += (at == 0 ? "" : "\n") + located(caller, 2);
  }
  return row;
}

/// Sums the rows by source line. The text needs no more, and a large job has very many rows.
std::vector<MemoryHolderRow> by_line(std::vector<MemoryHolderRow> rows) {
  std::map<std::pair<HolderPlace, bool>, std::int64_t> sums;
  for (MemoryHolderRow& row : rows) {
    row.place.module.reset();
    if (row.place.name) row.place.operator_.reset();
    sums[{row.place, row.earlier}] += row.bytes;
  }
  rows.clear();
  for (const auto& [key, bytes] : sums)
    rows.push_back({.place = key.first, .bytes = bytes, .earlier = key.second});
  return rows;
}

void add_holders(const Input& input, const MemoryAccount& account,
                 std::vector<MemoryHolderRow>& all) {
  for (const auto& [when, moment] :
       {std::pair("peak", &Holder::at_peak), std::pair("end", &Holder::at_end)}) {
    std::vector<MemoryHolderRow> rows;
    for (const Holder& holder : account.holders) {
      if ((holder.*moment).bytes != 0)
        rows.push_back(holder_row(holder, holder.*moment, input.process.history.memory.names));
    }
    if (input.is_brief) rows = by_line(std::move(rows));
    for (MemoryHolderRow& row : ranked(std::move(rows), &MemoryHolderRow::bytes)) {
      row.owner = input.owner();
      row.device = account.device;
      row.when = when;
      all.push_back(std::move(row));
    }
  }
}

MemoryRow peak_row(const Input& input, const MemoryAccount& account) {
  return {.owner = input.owner(),
          .device = account.device,
          .peak_bytes = account.peak,
          .peak_at_ns = account.peak_time,
          .relative = account.is_relative,
          .peak_step = step_or_null(account.peak_step),
          .peak_phase = std::string(label_of(account.peak_phase)),
          .reserved_bytes = unless_zero(account.most_reserved),
          .refused_bytes = unless_zero(account.refused),
          .unused_bytes = account.refused != 0 ? account.unused : Number()};
}

/// A device's counter or its allocator's own peak can be higher, since it includes block rounding.
void raise_peak(std::map<std::string, MemoryRow>& peaks, const MemoryRow& seen) {
  MemoryRow& known = peaks.try_emplace(seen.device, seen).first->second;
  known.reserved_bytes = std::max(known.reserved_bytes, seen.reserved_bytes);
  if (seen.peak_bytes <= known.peak_bytes) return;
  known.peak_bytes = seen.peak_bytes;
  if (!known.peak_phase) known.peak_at_ns = seen.peak_at_ns;
}

}  // namespace

void Memory::add(const Input& input) {
  std::map<std::string, MemoryRow> by_device;
  for (const MemoryAccount& account : input.process.history.memory.accounts) {
    if (account.sampled_steps != 0 || account.peak == 0) continue;
    by_device[account.device] = peak_row(input, account);
    add_holders(input, account, holders);
    if (input.is_brief) continue;
    for (const auto& [time, bytes] : account.levels) {
      const auto of = [&bytes](trace::HolderCategory category) {
        return bytes[static_cast<std::size_t>(category)];
      };
      using enum trace::HolderCategory;
      levels.push_back({input.owner(), account.device, time, of(kParameter), of(kGradient),
                        of(kOptimizer), of(kActivation), of(kOther)});
    }
  }
  for (const auto& [id, peak] : input.host.peaks) {
    const trace::Role role = input.part.names.role(id);
    if (role != trace::Role::kMemoryAllocated && role != trace::Role::kMemoryGrowth) continue;
    raise_peak(by_device, {.owner = input.owner(),
                           .device = std::string(memory_device(input.part.names[id])),
                           .peak_bytes = std::max(0LL, std::llround(peak.counter_value())),
                           .peak_at_ns = peak.start,
                           .relative = role == trace::Role::kMemoryGrowth});
  }
  for (const trace::Stretch& row : input.history.rows) {
    for (const trace::GpuMemory& gpu : row.memory.gpus) {
      const std::string device = "cuda:" + std::to_string(gpu.device);
      gpus.push_back({input.owner(), device, row.steps == 0 ? Number() : row.first_step, row.steps,
                      row.time.start, gpu.allocated, gpu.reserved, gpu.peak, gpu.retries,
                      unless_zero(gpu.capacity)});
      raise_peak(by_device, {.owner = input.owner(),
                             .device = device,
                             .peak_bytes = gpu.peak,
                             .peak_at_ns = row.time.start,
                             .reserved_bytes = unless_zero(gpu.reserved)});
    }
  }
  for (auto& [device, row] : by_device) peaks.push_back(std::move(row));
}

void Memory::finish(Tables& tables) {
  tables.emplace_back("memory", std::move(peaks));
  tables.emplace_back("memory_holders", std::move(holders));
  tables.emplace_back("memory_levels", std::move(levels));
  tables.emplace_back("gpu_memory", std::move(gpus));
}

}  // namespace tracewick::analysis
