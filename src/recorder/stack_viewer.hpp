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
#include "recorder/unrecorded_calls.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {

trace::FrameFacts facts_of_name(tw_name& name);

/// Turns the stacks of running threads into sites, from the sampler's thread.
class StackViewer {
 public:
  StackViewer(ThreadList& threads, SiteTable& table, UnrecordedCalls& unrecorded)
      : threads_(threads), table_(table), unrecorded_(unrecorded) {}

  /// Notes the running line, and adds a site. `left_out` has the bits of `format::Mode`. Says
  /// whether the thread runs calls that make no events.
  bool sample_loop(const tw_interpreter& interpreter, std::uint32_t tid,
                   const ThreadMeter::Reading& reading, std::uint64_t step, std::uint8_t left_out);
  /// Attributes each other thread's CPU time since the last call to the line that it is running
  /// now.
  void sample_other_threads(const tw_interpreter& interpreter, std::uint32_t loop_tid);

 private:
  struct Place {
    format::SiteFrame frame{};
    std::uint32_t tid = 0;
  };

  /// Fills `view_` and `summary_`. False if the thread has no log.
  bool look_at(const tw_interpreter& interpreter, std::uint32_t tid);
  /// Guesses whether an unrecorded operator is running, since torch releases the GIL in each.
  void guess_operator(const tw_interpreter& interpreter, const ThreadMeter::Reading& reading);
  void add_site(const tw_interpreter& interpreter, const ThreadMeter::Reading& reading,
                std::span<const std::uint32_t> lines);
  /// The threads other than the loop's that had an event most recently.
  std::vector<ThreadView> other_threads(std::uint32_t loop_tid);
  /// After `look_at`: the user's innermost function, or else the innermost of any.
  format::SiteFrame innermost_frame(const tw_interpreter& interpreter);
  Place gil_holder(const tw_interpreter& interpreter, std::uint32_t loop_tid);
  Place working_thread(const tw_interpreter& interpreter, std::uint32_t loop_tid);
  void note_line(Ticks call_start, std::uint32_t line);
  const trace::FrameFacts& facts_of(tw_name& name);

  ThreadList& threads_;
  SiteTable& table_;
  UnrecordedCalls& unrecorded_;
  const format::ClockSample started_ = sample_clocks();
  ThreadView view_;
  trace::StackSummary summary_;
  std::unordered_map<const tw_name*, trace::FrameFacts> facts_;
  std::map<std::uint32_t, std::chrono::nanoseconds> cpu_times_;
  std::uint64_t step_ = 0;
  std::uint64_t step_of_line_ = 0;
  format::ClockSample others_sampled_ = started_;
};

}  // namespace tracewick::recorder
