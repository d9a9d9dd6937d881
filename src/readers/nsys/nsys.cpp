#include "readers/nsys/nsys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "readers/json/hash.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"
#include "readers/nsys/cuda_events.hpp"
#include "readers/nsys/ranges.hpp"
#include "readers/nsys/workers.hpp"

namespace tracewick::readers::nsys {
namespace {

namespace fs = std::filesystem;

constexpr auto kUnusedEventTables = std::to_array<const char*>(
    {"OSRT_API", "CUBLAS_EVENTS", "CUDNN_EVENTS", "COMPOSITE_EVENTS", "SCHED_EVENTS", "GPU_METRICS",
     "CUDA_GPU_MEMORY_USAGE_EVENTS", "MPI_COLLECTIVES_EVENTS", "MPI_P2P_EVENTS"});

bool is_plain_database(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return false;
  std::string head(kDatabaseMark.size(), '\0');
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return head == kDatabaseMark;
}

Database opened(json::Stream& stream, const fs::path& file, unsigned threads) {
  return is_plain_database(file) ? Database(file, threads) : Database(stream, threads);
}

/// A damaged database gets the benefit of the doubt, since Nsight's tables may be what it lost.
bool may_be_nsights(const Database& database) {
  return !database.losses.counts().empty() || database.has("StringIds") ||
         database.has("CUPTI_ACTIVITY_KIND_KERNEL") || database.has("NVTX_EVENTS");
}

/// The wall-clock time that the events' times are relative to, or 0.
trace::Nanos session_start(Database& database) {
  trace::Nanos start = 0;
  database.scan("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"},
                [&](const Row& row) { start = row.integer(0).value_or(0); });
  // The events' own times may use the last quarter of the range.
  constexpr trace::Nanos kLatestStart = json::kMaxTime / 4 * 3;
  return start > 0 && start < kLatestStart ? start : 0;
}

/// The tables list every process of the machine. Only those with events are looked at.
void name_processes(Session& session) {
  std::map<std::int64_t, imported::PidNotes>& pids = session.draft.pids;
  session.database.scan("PROCESSES", {"globalPid", "name"}, [&](const Row& row) {
    const auto notes = pids.find(pid_in(row.integer(0).value_or(0)));
    const std::string_view program = row.bytes(1).substr(0, row.bytes(1).find(' '));
    if (notes != pids.end()) notes->second.name = trace::path_tail(program, 1);
  });
  session.database.scan("ThreadNames", {"globalTid", "nameId"}, [&](const Row& row) {
    const std::int64_t thread = row.integer(0).value_or(0);
    const auto notes = pids.find(pid_in(thread));
    if (notes != pids.end() && !notes->second.thread_names.contains(tid_in(thread)))
      notes->second.thread_names[tid_in(thread)] = session.strings[row.integer(1)];
  });
}

/// Empty if the machine has several kinds of GPU.
std::string gpu_name(Database& database) {
  std::set<std::string> names;
  for (const char* const table : {"TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU"})
    database.scan(table, {"name"}, [&](const Row& row) { names.emplace(row.bytes(0)); });
  names.erase("");
  return names.size() == 1 ? *names.begin() : "";
}

void give_ranks(const Workers& workers, std::optional<std::int64_t> first, imported::Draft& draft) {
  const bool are_stated = std::ranges::any_of(
      workers.list, [](const Workers::Worker& worker) { return worker.rank.has_value(); });
  const bool guesses = !are_stated && (first || workers.list.size() > 1);
  std::int64_t next = first.value_or(0);
  for (const Workers::Worker& worker : workers.list) {
    draft.pids[worker.pid].rank = guesses ? next++ : worker.rank;
    if (guesses) draft.losses.add("ranks_guessed");
  }
  // A process may have no events but its GPU's.
  for (auto& [pid, notes] : draft.pids) {
    if (notes.fed_by && draft.pids.contains(*notes.fed_by))
      notes.rank = draft.pids[*notes.fed_by].rank;
  }
}

}  // namespace

bool is_database(json::Stream& stream) {
  return stream.ahead(kDatabaseMark.size()) == kDatabaseMark;
}

bool is_other_database(const fs::path& file) {
  return is_plain_database(file) && !may_be_nsights(Database(file));
}

std::unique_ptr<trace::Part> read_export(json::Stream& stream, const ImportOptions& options) {
  Database database = opened(stream, options.path, options.batching.threads);
  if (!may_be_nsights(database)) {
    throw json::BadInput("not a trace: this SQLite database has none of Nsight Systems' tables",
                         "Give a file that `nsys export --type sqlite` wrote");
  }
  imported::Draft draft(options.row_memory_bytes);
  Session session(database, draft);
  if (is_plain_database(options.path)) database.progress = options.progress;
  const KernelOwners owners = read_cuda_events(session);
  read_ranges(session);
  give_ranks(Workers(database, owners, options.file_name), options.first_rank, draft);
  name_processes(session);
  draft.base_time = session_start(database);
  draft.gpu_name = gpu_name(database);
  for (const char* const table : kUnusedEventTables)
    draft.losses.add("unsupported_events", database.most_rows(table));
  draft.losses.merge(database.losses);
  if (draft.raw_tracks.empty()) {
    if (!database.losses.counts().empty()) {
      throw json::BadInput("the database is cut off or damaged, and none of its events can be read",
                           "Copy or export it again");
    }
    throw json::BadInput("this export has no CUDA or NVTX events",
                         "Profile with `nsys profile --trace cuda,nvtx`, while the job is at work");
  }
  const trace::Nanos start = draft.base_time;
  std::unique_ptr<trace::Part> part = imported::finish(std::move(draft));
  for (trace::Process& process : part->processes)
    process.clock = fmt::format("Nsight session {} {}", start, start == 0 ? options.file_name : "");
  return part;
}

Origin origin_of_export(const fs::path& file) {
  trace::Progress unseen;
  json::Stream stream(json::decoded(json::file_input(file, unseen)));
  Database database = opened(stream, file, 1);
  std::map<std::int64_t, trace::Interval> launch_ids;
  const Workers workers(database, kernel_owners(database, launch_ids), file.filename().string());
  if (workers.list.empty()) return {};
  const trace::Nanos start = session_start(database);
  Origin origin{.time = {start + workers.time.start, start + workers.time.end}, .is_whole = true};
  origin.digest = json::mix(origin.time.start, origin.time.end);
  for (const Workers::Worker& worker : workers.list) {
    origin.processes.push_back(
        {.pid = worker.pid, .rank = worker.rank, .event_ids = launch_ids[worker.pid]});
    origin.digest = json::mix(origin.digest, worker.pid);
  }
  origin.trains_alone =
      workers.list.size() == 1 && !workers.list.front().rank && !workers.may_communicate;
  return origin;
}

}  // namespace tracewick::readers::nsys
