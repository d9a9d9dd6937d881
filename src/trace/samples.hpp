#pragma once

// Samples of the loop's thread: where it was, on which line, and why it did not run.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/names.hpp"
#include "trace/stack_summary.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

std::string_view label_of(Context context);
std::string_view label_of(Work work);
std::string_view label_of(ThreadState state);
std::string_view label_of(WaitCall call);

FrameFacts facts_of(const Name& name, Meaning meaning);

struct SiteFrame {
  std::uint32_t name = 0;  ///< A position in `Samples::names`.
  std::uint32_t line = 0;  ///< The line that was running, or 0.
  friend auto operator<=>(const SiteFrame&, const SiteFrame&) = default;
};

/// The steps in which some work occurred, usually only those that it made slow.
struct Recurrence {
  std::int64_t runs = 0;
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  std::int64_t least_gap = 0;  ///< The smallest distance between two of the steps, or 0.

  /// Steps come in order, and one may repeat.
  void add(std::int64_t step) {
    if (runs != 0 && step == last_step) return;
    if (runs != 0) least_gap = runs == 1 ? step - last_step : std::min(least_gap, step - last_step);
    last_step = step;
    if (runs++ == 0) first_step = step;
  }
};

/// All samples that found the thread in one place and state. `StackSummary` defines the fields.
struct Site {
  std::vector<SiteFrame> frames;
  std::optional<std::uint32_t> callee;
  /// The function of another thread that held the GIL, or that worked while the loop waited.
  std::optional<SiteFrame> other;
  std::int64_t other_tid = 0;
  Context context = Context::kOwn;
  Context within = Context::kOwn;
  Work work = Work::kPython;
  ThreadState state = ThreadState::kUnknown;
  WaitCall call = WaitCall::kOther;
  std::int64_t samples = 0;
  Nanos time = 0;
  Nanos slow = 0;  ///< The part of `time` that lies in slow steps.
  Recurrence recurrence;
};

/// A thread's times from the kernel's clocks. The rest of `wall` is sleep.
struct ThreadClocks {
  Nanos wall = 0;
  Nanos cpu = 0;
  Nanos runnable = 0;   ///< Waiting for a core.
  Nanos throttled = 0;  ///< Waiting for the cgroup's quota.
  Nanos stopped = 0;    ///< Stopped along with the whole process.
  Nanos other_threads_cpu = 0;
};

/// The line in the user's innermost function on the loop's thread, at the latest sample.
struct RunningLine {
  Nanos call_start = 0;
  Nanos since = 0;
  Nanos seen = 0;
  std::uint32_t line = 0;
  TRACEWICK_FIELDS(call_start, since, seen, line)
};

/// A thread's stack at its latest sample, for when its events lack some of the frames.
struct SampledStack {
  struct Frame {
    Name name;
    Nanos since = 0;  ///< It may have begun earlier.
  };

  std::int64_t tid = 0;
  Nanos seen = 0;
  std::vector<Frame> frames;  ///< Outermost first.
};

struct Samples {
  std::vector<Name> names;
  std::vector<Site> sites;
  ThreadClocks clocks;
  bool of_steps = false;  ///< If set, the samples cover the steady steps; else the whole process.
  std::int64_t steps = 0;
  std::int64_t slow_steps = 0;
  // Each of these is 0 if it is not known.
  std::int64_t cores = 0;
  std::int64_t quota_millicores = 0;
  std::int64_t torch_threads = 0;
  std::int64_t shared_growth_bytes = 0;  ///< Growth of resident shared memory since the first step.
  Nanos kernel_ns = 0;                   ///< CPU time in the kernel since the first step.
  std::int64_t faulted_bytes = 0;        ///< Pages faulted in since the first step.
  std::uint32_t debug_modes = 0;  ///< src/format/README.md lists the bits of this and `hidden`.
  std::uint32_t hidden = 0;
  std::optional<RunningLine> line;
  std::vector<SampledStack> stacks;

  /// Repairs values read from a file, so that the invariants above hold.
  void mend();
};

/// The model's input in one step, and in the later steps up to the next entry.
struct Batch {
  std::int64_t step = 0;
  std::vector<std::int64_t> sizes;  ///< The input's shape in the step's last forward pass.
  std::int64_t elements = 0;        ///< The mean over the step's forward passes.
  std::int64_t rows = 0;  ///< The first dimension, summed over `passes` passes. Both may be 0.
  std::int64_t passes = 0;
};

}  // namespace tracewick::trace
