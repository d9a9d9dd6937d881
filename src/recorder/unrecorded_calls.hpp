#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "recorder/estimate_table.hpp"
#include "recorder/sampling.hpp"
#include "recorder/thread_log.hpp"

namespace tracewick::recorder {

/// Finds the calls that a budget keeps out of a thread's events, in the interpreter's own frames.
/// It runs on the sampler's thread.
class UnrecordedCalls {
 public:
  UnrecordedCalls(Recording& recording, EstimateTable& estimates, format::StacksInChunk*& stored)
      : recording_(recording), estimates_(estimates), stored_(stored) {}

  [[nodiscard]] bool may_lack_any(const ThreadView& view) const;
  /// Inserts the unrecorded calls into the view's stack, as hidden entries.
  void complete(const tw_interpreter& interpreter, ThreadView& view, std::uint64_t step);
  /// Call after `complete`. Attributes `time` to the unrecorded calls, and stores the stack.
  void take_sample(const ThreadView& view, std::chrono::nanoseconds time, bool is_loop);
  /// Forgets the threads that have no sample since then.
  void forget_before(Ticks time);

 private:
  struct SeenFrame {
    tw_frame frame;
    Ticks since;
  };
  struct Thread {
    std::vector<SeenFrame> frames;  ///< Outermost first.
    std::uint64_t step = 0;
    Ticks seen = 0;
  };

  /// Reads the thread's frames into `read_`, outermost first.
  void read_whole_stack(const tw_interpreter& interpreter, const ThreadView& view,
                        std::span<const SeenFrame> known);
  std::span<const SeenFrame> read_frames(const tw_interpreter& interpreter, const ThreadView& view,
                                         std::uint64_t step);
  [[nodiscard]] bool is_unrecorded(tw_name& name, const ThreadView& view) const;
  void add_estimates(std::span<const StackEntry> stack, std::chrono::nanoseconds time,
                     bool is_loop);
  void store(const ThreadView& view, bool lacks_any);

  Recording& recording_;
  EstimateTable& estimates_;
  format::StacksInChunk*& stored_;
  std::map<std::uint32_t, Thread> threads_;
  std::vector<tw_frame> read_;
  std::vector<StackEntry> merged_;
  std::vector<tw_name*> names_;
};

}  // namespace tracewick::recorder
