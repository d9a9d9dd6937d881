#pragma once

#include <deque>
#include <memory>

#include "analysis/gpu/attribution.hpp"
#include "analysis/gpu/critical_path.hpp"
#include "analysis/gpu/idle_time.hpp"

namespace tracewick::analysis::gpu {

/// What the GPU analyses of one process share. It takes one more scan of the launching threads,
/// for the code behind the gaps.
struct Explanation {
  Explanation(const trace::Part& part, const trace::Process& process,
              const trace::gpu::Activity& activity)
      : steps(process, activity.work),
        timeline{part, process, activity.work, activity.launches, steps} {}
  Explanation(const Explanation&) = delete;
  Explanation& operator=(const Explanation&) = delete;
  ~Explanation() = default;

  /// This may run in parallel with `launched_time`.
  void explain_gaps() {
    HostQuestions questions;
    for (const Device& device : timeline.work.devices)
      idle.emplace_back(timeline, device, questions);
    path = std::make_unique<CriticalPath>(timeline, questions);
    questions.answer(timeline);
  }

  StepWindows steps;
  Timeline timeline;
  std::deque<DeviceIdle> idle;  ///< By device.
  std::unique_ptr<CriticalPath> path;
  LaunchedTime launched;
};

}  // namespace tracewick::analysis::gpu
