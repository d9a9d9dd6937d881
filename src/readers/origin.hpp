#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trace/fields.hpp"
#include "trace/time.hpp"

namespace tracewick::readers {

/// Which processes wrote a file and when, judged from the file's start. Empty if it is unreadable.
struct Origin {
  struct Process {
    std::int64_t pid = 0;
    std::optional<std::int64_t> rank;
    std::string host;
    /// The range of its launches' correlation ids, or of its sampled operators' ids. Both rise
    /// throughout a process's life.
    trace::Interval event_ids;

    /// Whether the two can be one process. A rank or host is compared only if both have one.
    [[nodiscard]] bool may_be(const Process& other) const {
      return pid == other.pid && (!rank || !other.rank || rank == other.rank) &&
             (host.empty() || other.host.empty() || host == other.host);
    }
    /// Whether `other` can be this process in another profiling window. In containers, separate
    /// runs have equal pids, but then their ids overlap.
    [[nodiscard]] bool may_be_in_another_window(const Process& other) const {
      return may_be(other) && event_ids.shared_with(other.event_ids) <= 0;
    }
    TRACEWICK_FIELDS(pid, rank, host, event_ids)
  };

  std::vector<Process> processes;
  trace::Interval time;
  bool is_whole = false;      ///< `time` covers the whole file.
  std::uint64_t digest = 0;   ///< A hash of the events read. Spacing and gzip do not affect it.
  bool trains_alone = false;  ///< It has steps, but neither a rank nor collectives.
  TRACEWICK_FIELDS(processes, time, is_whole, digest, trains_alone)
};

/// No more than this of a file's text is ever read twice.
inline constexpr std::uint64_t kSmallFileBytes = std::uint64_t{8} << 20U;

enum class Sample : std::uint8_t { kFirstEvents, kAllOfASmallFile, kDatabase };

/// For any format but our own recordings.
Origin origin_of(const std::filesystem::path& file, Sample sample);

}  // namespace tracewick::readers
