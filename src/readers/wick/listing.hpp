#pragma once

// What the files of a recording learn from each other. Their headers are enough for it, so the
// files themselves may lie on different machines.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "readers/wick/recorded_part.hpp"
#include "trace/fields.hpp"

namespace tracewick::readers::wick {

struct Listing {
  bool usable = false;  ///< If not, the rest is empty, and opening the file says why.
  bool ended = false;
  trace::Nanos realtime_start = 0;
  trace::Nanos monotonic_start = 0;
  std::string host;
  std::string boot;
  std::uint64_t pid_namespace = 0;
  std::uint32_t pid = 0;
  std::uint32_t parent_pid = 0;
  std::uint64_t start_time = 0;
  std::string program;
  std::uint64_t job = 0;         ///< See `job_of`.
  std::int64_t folder_made = 0;  ///< When its original folder was created; 0 if unknown.
  Placement placement;
  TRACEWICK_FIELDS(usable, ended, realtime_start, monotonic_start, host, boot, pid_namespace, pid,
                   parent_pid, start_time, program, job, folder_made, placement)
};

Listing listing_of(const std::filesystem::path& file);

/// Equal for trace folders that name the same job. 0 if the folder names none that can be trusted.
std::uint64_t job_of(const std::filesystem::path& folder);

/// Completes the placements. `files` are in the order of `realtime_start`.
void place(std::span<Listing* const> files);

trace::PartSource source_for(const std::filesystem::path& file, std::uint64_t bytes,
                             const Placement& placement, Depth depth);

/// Throws the `FileError` for a file whose listing is not usable.
[[noreturn]] void refuse(const std::filesystem::path& file);

}  // namespace tracewick::readers::wick
