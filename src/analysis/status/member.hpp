#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/table_types.hpp"

namespace tracewick::analysis::status {

struct OpenSlice {
  trace::Name name;
  Nanos start = 0;
  TRACEWICK_FIELDS(name, start)
};

struct Thread {
  std::int64_t tid = 0;
  std::string name;
  std::vector<OpenSlice> slices;  ///< Outermost first.
  bool is_sampled = false;        ///< The slices come from a sample, and may have begun earlier.
  TRACEWICK_FIELDS(tid, name, slices, is_sampled)

  /// Its innermost slice that is no annotation, or null.
  [[nodiscard]] const OpenSlice* innermost_call() const;
  /// The innermost such slice in the user's code, or null.
  [[nodiscard]] const OpenSlice* innermost_own_call() const;
};

/// One process of the job, as it is now or as it ended.
struct Member {
  Member() = default;
  Member(const trace::Part& part, const trace::Process& process);

  Owner owner;
  std::string name;
  std::string host;
  std::string clock;
  std::int64_t parent_pid = 0;
  trace::ProcessState state{};
  Interval time;
  std::optional<Nanos> read_at;
  bool paused = false;
  bool lacks_calls = false;  ///< A budget has left some out.
  std::optional<trace::Step> last_step;
  std::vector<trace::Ending> endings;
  std::optional<trace::RunningLine> sampled_line;
  trace::Communication communication;  ///< Only the calls that show its current state.
  /// False if the trace does not show which collectives it entered.
  bool sees_collectives = false;
  Nanos last_completion = trace::kAllTime.start;  ///< When a queued call last completed.
  std::vector<trace::UnfinishedWork> unfinished_work;
  std::vector<Thread> threads;  ///< Those with something open, the loop's first.

  // `relate` fills in the fields below.
  std::optional<trace::Ending> failure;
  bool has_parent = false;  ///< In the trace.
  /// Stands for its rank: not a loader worker, nor an attempt from before a restart.
  bool leads_rank = false;
  bool was_restarted = false;  ///< It led its rank, until another process took its place.
  /// A profiler may save one process in several windows, each of which is a member.
  ProcessId first_window{};
  /// Up to when its unfinished calls are known to have run.
  Nanos until = 0;
  TRACEWICK_FIELDS(owner, name, host, clock, parent_pid, state, time, read_at, paused, lacks_calls,
                   last_step, endings, sampled_line, communication, sees_collectives,
                   last_completion, unfinished_work, threads, failure, has_parent, leads_rank,
                   was_restarted, first_window, until)

  /// Add all of one thread's slices before the next thread's.
  void add_open_slice(const trace::Track& track, OpenSlice slice, bool runs_loop);
  /// Call this after `add_open_slice`. It fills in the threads whose calls a budget left out.
  void add_sampled_stacks(const trace::Process& process);

  /// Whether the latest sample still tells the line of this call on the loop's thread.
  [[nodiscard]] bool knows_line_of(const OpenSlice& call) const;
  /// Whether the process may have died in an unrecorded call below `call`, its innermost known one.
  [[nodiscard]] bool may_have_died_deeper(const OpenSlice& call) const;
  /// A kernel that never ended, and was launched before all its pending calls.
  [[nodiscard]] Text stuck_kernel() const;
  /// Whether its host waits for a GPU on which its collectives may not have completed.
  [[nodiscard]] bool may_be_blocked_by_device() const;
  [[nodiscard]] bool has_failed() const {
    return (failure && !failure->was_caught) || state == trace::ProcessState::kDied;
  }
  [[nodiscard]] Nanos since(Nanos start) const { return until > start ? until - start : 0; }
};

}  // namespace tracewick::analysis::status
