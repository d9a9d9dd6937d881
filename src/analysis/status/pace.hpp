#pragma once

// How fast each process goes, and for how long it has stood still.

#include <optional>
#include <span>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// The pace as far as one process's own file shows it.
struct Pace {
  Number steps;
  Number recent_step_ns;
  std::optional<Nanos> last_step_end;
  /// Without steps: the main thread has made no event since shortly after this.
  std::optional<Nanos> main_thread_seen;
  bool trains = false;
  Nanos idle = 0;  ///< All the time in which it waited for work.
  TRACEWICK_FIELDS(steps, recent_step_ns, last_step_end, main_thread_seen, trains, idle)
};

Pace pace_of(const trace::Process& process);

/// The table `pace`, after `relate`. `paces` has one for each member.
Table pace_table(std::span<const Member> members, std::span<const Pace> paces);

}  // namespace tracewick::analysis::status
