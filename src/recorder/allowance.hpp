#pragma once

// Limits on the recorder's use of the resources that it shares with the job.

#include <cstddef>
#include <cstdint>
#include <string>

namespace tracewick::recorder {

/// Passing `ulimit -f` would raise SIGXFSZ in the job.
std::size_t file_size_allowed();
/// A small share of `ulimit -v` and `ulimit -d`. The mapping and the names may each use this much.
std::size_t memory_allowed();
/// Whether the disk would still have `size` bytes free after a file grows by `more` to `size`.
bool disk_allows(const std::string& path, std::size_t size, std::size_t more);
/// The process's resident memory apart from the trace, or 0 if /proc cannot be read.
std::int64_t resident_bytes(std::size_t of_trace, bool is_mapped);

}  // namespace tracewick::recorder
