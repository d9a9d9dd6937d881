#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "recorder/site_table.hpp"
#include "recorder/thread_list.hpp"
#include "recorder/thread_log.hpp"
#include "recorder/thread_meter.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {

trace::FrameFacts facts_of_name(tw_name& name);

/// Turns the stacks of running threads into sites, from the sampler's thread.
class StackViewer {
 public:
  StackViewer(ThreadList& threads, SiteTable& table) : threads_(threads), table_(table) {}

  /// Always notes the running line, and with `is_whole` adds a site.
  void sample_loop(const tw_interpreter& interpreter, std::uint32_t tid,
                   const ThreadMeter::Reading& reading, std::uint64_t step, bool is_whole);
  /// Gives the CPU time that each has used since the last call to the place where it is now.
  void sample_other_threads(const tw_interpreter& interpreter, std::uint32_t loop_tid);

 private:
  struct Place {
    format::SiteFrame frame{};
    std::uint32_t tid = 0;
  };

  /// Fills `view_` and `summary_`. False if the thread has no log.
  bool look_at(std::uint32_t tid);
  /// Those whose latest event is the most recent.
  std::vector<ThreadView> other_threads(std::uint32_t loop_tid);
  /// After `look_at`: the user's innermost function, or else the innermost of any.
  format::SiteFrame innermost_frame(const tw_interpreter& interpreter);
  Place gil_holder(const tw_interpreter& interpreter, std::uint32_t loop_tid);
  Place working_thread(const tw_interpreter& interpreter, std::uint32_t loop_tid);
  void note_line(Ticks call_start, std::uint32_t line, std::uint64_t step);
  const trace::FrameFacts& facts_of(tw_name& name);

  ThreadList& threads_;
  SiteTable& table_;
  const format::ClockSample started_ = sample_clocks();
  ThreadView view_;
  trace::StackSummary summary_;
  std::unordered_map<const tw_name*, trace::FrameFacts> facts_;
  std::map<std::uint32_t, std::chrono::nanoseconds> cpu_times_;
  std::uint64_t step_of_line_ = 0;
};

}  // namespace tracewick::recorder
