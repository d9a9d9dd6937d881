#include "analysis/diff/memory_changes.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "trace/text.hpp"

namespace tracewick::analysis {
namespace {

struct PeakChangeRow {
  std::string device;  ///< `cpu` or `cuda` for tensors, or `resident`.
  std::int64_t before_bytes = 0, after_bytes = 0, change_bytes = 0;
  TRACEWICK_FIELDS(device, before_bytes, after_bytes, change_bytes)
};

struct HolderChangeRow {
  std::string device;
  trace::HolderCategory category{};
  Text name, file;
  Number line;
  std::int64_t before_bytes = 0, after_bytes = 0, change_bytes = 0;
  TRACEWICK_FIELDS(device, category, name, file, line, before_bytes, after_bytes, change_bytes)
};

std::map<std::string, const MemoryRow*> fullest_of(const Summary& run) {
  std::map<std::string, const MemoryRow*> fullest;
  for (const MemoryRow& row : run.get<Memory>().peaks) {
    const MemoryRow*& known = fullest[row.device.substr(0, row.device.find(':'))];
    if (known == nullptr || row.peak_bytes > known->peak_bytes) known = &row;
  }
  return fullest;
}

std::int64_t most_resident(const Summary& run) {
  std::int64_t most = 0;
  for (const History::Process& process : run.get<History>().processes) {
    for (const trace::Stretch& row : process.stretches.rows)
      most = std::max(most, row.resident_bytes);
  }
  return most;
}

/// Holders are matched by function, since edits move lines, and without the class, which other
/// tools omit.
using HolderId = std::tuple<trace::HolderCategory, std::string, std::string>;

struct HolderSum {
  HolderChangeRow row;
  std::int64_t largest = 0;  ///< The size of the holder whose line the row shows.
};

/// Adds one run's holders at its peak to the column `side`. Returns false if it has none.
bool add_side(const Summary& run, const MemoryRow& peak, std::int64_t HolderChangeRow::* side,
              std::map<HolderId, HolderSum>& sums) {
  bool has_any = false;
  for (const MemoryHolderRow& holder : run.get<Memory>().holders) {
    if (holder.owner.process != peak.owner.process || holder.device != peak.device ||
        holder.when != "peak")
      continue;
    has_any = true;
    const HolderPlace& place = holder.place;
    const std::string name = place.name.value_or("");
    auto& [row, largest] = sums[{place.category, name.substr(name.rfind('.') + 1),
                                 std::string(trace::file_name(place.file.value_or("")))}];
    row.*side += holder.bytes;
    if (holder.bytes < largest) continue;
    largest = holder.bytes;
    std::tie(row.category, row.name, row.file, row.line) =
        std::tie(place.category, place.name, place.file, place.line);
  }
  return has_any;
}

}  // namespace

void add_memory_changes(const Summary& before, const Summary& after, Tables& tables) {
  std::vector<PeakChangeRow> peaks;
  std::vector<HolderChangeRow> holders;
  const auto old_peaks = fullest_of(before);
  for (const auto& [device, peak] : fullest_of(after)) {
    const auto old = old_peaks.find(device);
    if (old == old_peaks.end() || old->second->relative != peak->relative) continue;
    peaks.push_back({device, old->second->peak_bytes, peak->peak_bytes,
                     peak->peak_bytes - old->second->peak_bytes});
    std::map<HolderId, HolderSum> rows;
    if (!add_side(before, *old->second, &HolderChangeRow::before_bytes, rows) ||
        !add_side(after, *peak, &HolderChangeRow::after_bytes, rows))
      continue;
    for (auto& [id, sum] : rows) {
      HolderChangeRow& row = sum.row;
      row.device = device;
      row.change_bytes = row.after_bytes - row.before_bytes;
      if (row.change_bytes != 0) holders.push_back(std::move(row));
    }
  }
  std::ranges::stable_sort(holders, std::greater{},
                           [](const HolderChangeRow& row) { return std::abs(row.change_bytes); });
  if (const std::int64_t old = most_resident(before), now = most_resident(after);
      old != 0 && now != 0)
    peaks.push_back({"resident", old, now, now - old});
  tables.emplace_back("memory", std::move(peaks));
  tables.emplace_back("memory_holders", std::move(holders));
}

}  // namespace tracewick::analysis
