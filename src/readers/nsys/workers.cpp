#include "readers/nsys/workers.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "readers/flight/file_names.hpp"
#include "readers/nsys/session.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/spellings.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::nsys {
namespace {

/// The rank in a name from `nsys profile -o rank%q{RANK}`. A bare number may only count reports.
std::optional<std::int64_t> rank_in(std::string_view file_name) {
  std::string letters = trace::lower_case(file_name);
  std::erase_if(letters,
                [](char letter) { return letter == '_' || letter == '-' || letter == '='; });
  const std::size_t mark = letters.rfind("rank");
  if (mark == std::string::npos || letters.find_first_of("0123456789", mark) != mark + 4)
    return std::nullopt;
  const std::string_view before = std::string_view(letters).substr(0, mark);
  if (before.ends_with("local") || before.ends_with("node")) return std::nullopt;
  // In `lora_rank16_0`, 16 is not the process's rank. A number after a dot counts capture ranges.
  const std::string name = trace::lower_case(file_name);
  const std::string_view rest = std::string_view(name).substr(name.rfind("rank") + 1);
  if (trace::ranks::numbers_in(rest.substr(0, rest.find('.'))).size() != 1) return std::nullopt;
  return flight::rank_in_name(file_name);
}

constexpr const char* kGraphs = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";

}  // namespace

KernelOwners kernel_owners(Database& database,
                           std::map<std::int64_t, trace::Interval>& launch_ids) {
  enum Column : std::uint8_t { kStart, kEnd, kProcess, kGpu, kName, kLink };
  KernelOwners owners;
  Strings strings(database);
  std::unordered_map<std::int64_t, bool> is_communication;
  const auto add = [&](const Row& row) {
    const auto at = [&row](Column column) { return row.integer(column).value_or(0); };
    if (at(kProcess) == 0) return;
    const auto [known, added] = is_communication.try_emplace(row.integer(kName).value_or(-1));
    if (added) {
      known->second =
          trace::spellings::role_of_kernel(strings[known->first]) == trace::Role::kCommunication;
    }
    owners.add(pid_in(at(kProcess)), at(kGpu), {at(kStart), at(kEnd)}, known->second);
    if (const std::int64_t link = at(kLink) & UINT32_MAX; link != 0) {
      imported::widen(launch_ids.try_emplace(pid_in(at(kProcess)), imported::kNoTime).first->second,
                      {link, link + 1});
    }
  };
  for (const char* const table : {"CUPTI_ACTIVITY_KIND_KERNEL", kGraphs})
    database.scan(table,
                  {"start", "end", "globalPid", "deviceId", "demangledName", "correlationId"}, add);
  return owners;
}

Workers::Workers(Database& database, KernelOwners owners, std::string_view file_name) {
  const trace::Losses before = database.losses;  // The events' own reader counts the damage.
  const auto& [devices, communicating, span] = owners;
  may_communicate = !communicating.empty() || database.most_rows(kGraphs) != 0;
  if (devices.empty()) {  // A job without a GPU.
    database.scan("NVTX_EVENTS", {"start", "globalTid"}, [&owners](const Row& row) {
      const std::int64_t start = row.integer(0).value_or(0);
      const std::int64_t thread = row.integer(1).value_or(0);
      if (thread != 0) owners.add(pid_in(thread), 0, {start, start}, false);
    });
  }
  time = span;

  std::map<std::int64_t, std::int64_t> ranks;
  database.scan("MPI_RANKS", {"globalTid", "rank"}, [&](const Row& row) {
    const std::int64_t rank = row.integer(1).value_or(-1);
    if (rank >= 0 && rank < trace::kMostRanks) ranks[pid_in(row.integer(0).value_or(0))] = rank;
  });
  for (const auto& [pid, device] : devices) {
    if (!communicating.empty() && !communicating.contains(pid)) continue;
    list.push_back({device, pid, ranks.contains(pid) ? std::optional(ranks[pid]) : std::nullopt});
  }
  std::ranges::sort(list);
  if (list.size() == 1 && !list.front().rank) list.front().rank = rank_in(file_name);
  database.losses = before;
}

}  // namespace tracewick::readers::nsys
