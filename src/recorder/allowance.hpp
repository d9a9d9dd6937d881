#pragma once

// How much the recorder may take of what the job needs too.

#include <cstddef>
#include <cstdint>
#include <string>

namespace tracewick::recorder {

/// Passing `ulimit -f` would raise SIGXFSZ in the job.
std::size_t file_size_allowed();
/// For the file's mapping, and again for the names: a small share of `ulimit -v` and `ulimit -d`.
std::size_t memory_allowed();
/// Whether a file that grows by `more` bytes to `size` leaves as much free as it takes.
bool disk_allows(const std::string& path, std::size_t size, std::size_t more);
/// What the process holds in memory now apart from the trace, or 0 if /proc does not tell.
std::int64_t resident_bytes(std::size_t of_trace, bool is_mapped);

}  // namespace tracewick::recorder
