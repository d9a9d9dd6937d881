#pragma once

#include <string>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

struct GapRow {
  Owner owner;
  std::string kind;
  std::int64_t count = 0;
  Nanos total_ns = 0;
  Nanos recording_ns = 0;
  TRACEWICK_FIELDS(owner, kind, count, total_ns, recording_ns)
};

struct SnapshotRow {
  Owner owner;
  std::string reason;
  Moment start_ns;
  Nanos duration_ns = 0;
  Nanos held_ns = 0;
  TRACEWICK_FIELDS(owner, reason, start_ns, duration_ns, held_ns)
};

struct ForeignTrackRow {
  Owner owner;
  std::string process_name;
  std::int64_t tid = 0;
  std::string name;
  TRACEWICK_FIELDS(owner, process_name, tid, name)
};

/// What a budget or a pause left out, what snapshots saved, and the tracks that no analysis
/// understands.
struct Omissions {
  std::vector<GapRow> gaps;
  std::vector<SnapshotRow> snapshots;
  std::vector<ForeignTrackRow> tracks;
  TRACEWICK_FIELDS(gaps, snapshots, tracks)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
