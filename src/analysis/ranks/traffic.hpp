#pragma once

#include "analysis/ranks/lateness.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis::ranks {

/// The recorder's sums of one process's calls of one kind and size, over the whole run.
struct WholeTraffic {
  ProcessId process{};
  std::uint32_t group = 0;  ///< Among the process's own.
  trace::CollectiveKind kind{};
  std::int64_t bytes = kUnknown;
  std::int64_t calls = 0;
  std::int64_t timed_calls = 0;
  Nanos time = 0;
  TRACEWICK_FIELDS(process, group, kind, bytes, calls, timed_calls, time)
};

/// `groups`: who took part, and what could not be matched or measured.
Table groups(const Job& job, std::span<const WholeTraffic> whole);
/// `collectives`: time and bandwidth by group, type and size.
Table collectives(const Job& job, std::span<const WholeTraffic> whole);

}  // namespace tracewick::analysis::ranks
