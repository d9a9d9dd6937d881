#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/table_types.hpp"
#include "trace/gpu/device_work.hpp"
#include "trace/gpu/launches.hpp"

namespace tracewick::analysis::gpu {

using namespace trace::gpu;

/// A step that has device work, or the whole of a process that has no such step.
struct StepWindow {
  std::optional<std::int64_t> number;  ///< Empty for the one window of a process without steps.
  bool warm_up = false;
  Interval host;
  Interval time;
  const Work* last = nullptr;  ///< The work that ends the window, unless the host does.
};

class StepWindows {
 public:
  /// Leaves out the steps before the first device work and after the last.
  StepWindows(const trace::Process& process, const DeviceWork& work);

  /// In time order, without overlaps, and not empty.
  [[nodiscard]] const std::vector<StepWindow>& list() const { return list_; }
  [[nodiscard]] std::optional<std::size_t> issuing(const Work& work) const;
  /// Whether `time` lies in a window after the warm-up.
  [[nodiscard]] bool is_steady_at(Nanos time) const;

  /// Calls `add(position, nanoseconds)` for each window that shares time with `time`.
  template <typename Add>
  void spread(Interval time, const Add& add) const {
    auto window = std::ranges::upper_bound(list_, time.start, {},
                                           [](const StepWindow& step) { return step.time.end; });
    for (; window != list_.end() && window->time.start < time.end; ++window) {
      add(static_cast<std::size_t>(window - list_.begin()), time.shared_with(window->time));
    }
  }

 private:
  std::vector<StepWindow> list_;
};

}  // namespace tracewick::analysis::gpu
