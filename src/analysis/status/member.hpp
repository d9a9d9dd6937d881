#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis::status {

struct OpenSlice {
  trace::Name name;
  trace::Nanos start = 0;
};

struct Thread {
  std::int64_t tid = 0;
  std::string name;
  std::vector<OpenSlice> slices;  ///< Outermost first.
};

/// One process of the job, as it is now or as it ended.
struct Member {
  trace::Process process;
  std::vector<Thread> threads;
  /// False for one that cannot tell which collectives it entered.
  bool sees_collectives = false;

  // What follows from the other members.

  std::optional<trace::Ending> failure;
  /// Stands for its rank: not a loader worker, nor an attempt from before a restart.
  bool leads_rank = false;
  /// Up to when its unfinished calls are known to have run.
  trace::Nanos until = 0;

  [[nodiscard]] bool has_failed() const {
    return failure.has_value() || process.state == trace::ProcessState::kDied;
  }
  [[nodiscard]] trace::Nanos since(trace::Nanos start) const {
    return until > start ? until - start : 0;
  }
};

}  // namespace tracewick::analysis::status
