#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trace/fields.hpp"
#include "trace/time.hpp"

namespace tracewick::readers {

/// Who wrote a file and when, as far as its start tells. It is empty if that cannot be read.
struct Origin {
  struct Process {
    std::int64_t pid = 0;
    std::optional<std::int64_t> rank;
    std::string host;
    /// The lowest and highest id of its launches, where the whole file was read. They rise all its
    /// life.
    trace::Interval launch_ids;

    /// What only one of the two knows does not count against it.
    [[nodiscard]] bool may_be(const Process& other) const {
      return pid == other.pid && (!rank || !other.rank || rank == other.rank) &&
             (host.empty() || other.host.empty() || host == other.host);
    }
    /// In containers, the processes of separate runs have equal pids.
    [[nodiscard]] bool may_be_in_another_window(const Process& other) const {
      return may_be(other) && launch_ids.shared_with(other.launch_ids) <= 0;
    }
    TRACEWICK_FIELDS(pid, rank, host, launch_ids)
  };

  std::vector<Process> processes;
  trace::Interval time;
  bool is_whole = false;      ///< `time` covers the whole file.
  std::uint64_t digest = 0;   ///< Of the events read, however they are spelled and packed.
  bool trains_alone = false;  ///< It has steps, but neither a rank nor collectives.
  TRACEWICK_FIELDS(processes, time, is_whole, digest, trains_alone)
};

/// No more than this of a file's text is ever read twice.
inline constexpr std::uint64_t kSmallFileBytes = std::uint64_t{8} << 20U;

enum class Sample : std::uint8_t { kFirstEvents, kAllOfASmallFile, kDatabase };

/// For any format but our own recordings.
Origin origin_of(const std::filesystem::path& file, Sample sample);

}  // namespace tracewick::readers
