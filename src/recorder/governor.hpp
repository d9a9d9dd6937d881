#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "format/retention.hpp"
#include "recorder/budget.hpp"
#include "recorder/budgeting.hpp"
#include "recorder/change_watch.hpp"
#include "recorder/clock.hpp"
#include "recorder/control.hpp"
#include "recorder/names.hpp"
#include "recorder/shape_sampler.hpp"
#include "recorder/step_counter.hpp"
#include "recorder/thread_split.hpp"

namespace tracewick::recorder {

class Recording;

/// See `tw_wants_calls`.
inline std::atomic<bool> wants_calls = true;

/// Registers the function that switches the source of operators, or null.
void set_operator_switch(tw_operator_switch function);
bool has_operators();
/// The same for the capture of GPU activity.
void set_device_switch(tw_device_switch function);

/// Decides what a recording takes in and what it saves: the budget, pauses and snapshots. Its lock
/// is taken before the recording's.
class Governor {
 public:
  Governor(Recording& recording, const format::ProcessIdentity& identity);

  /// Rises at each pause, resumption or muting, which each thread must then catch up with.
  [[nodiscard]] std::uint32_t changes() const { return changes_.load(std::memory_order_acquire); }
  /// Counts pauses and resumptions, so it is odd while paused.
  [[nodiscard]] std::uint32_t turns() const { return turns_; }
  [[nodiscard]] bool is_paused() const { return turns_ % 2 != 0; }
  [[nodiscard]] Ticks last_pause() const { return last_pause_; }
  [[nodiscard]] std::uint8_t left_out() const { return left_out_; }

  void spend(const Spending& spent);
  void spend_on_devices(std::size_t calls);
  [[nodiscard]] bool may_add_message();
  void spend_on_message(Ticks time);
  /// Keeps the detail on while allocations are followed, which need their operators and callers.
  void insist_on_detail(bool on);
  [[nodiscard]] bool is_over_budget();
  void forgive_debt();

  /// Fills in the mark's number.
  /// Returns the number of the step that the mark ends, if it ends one.
  std::optional<std::int64_t> count_step(format::Step& mark, const SplitReading& reading);
  /// Looks for commands, and lets the budget recover.
  void poll();

  // Until there are steps, the outermost calls of modules pace the sampling of shapes.
  [[nodiscard]] bool counts_passes() const {
    return counts_passes_.load(std::memory_order_relaxed);
  }
  void begin_pass();
  void note_autograd() { uses_autograd_.store(true, std::memory_order_relaxed); }
  /// Call for each operator that is recorded with its shapes.
  void count_shapes();
  void insist_on_shapes(bool on);

  void set_paused(bool paused);
  /// Keeps the last few seconds.
  void snapshot(std::string_view reason);
  void end();

 private:
  void keep(TimeRange stretch, double priority, std::string_view reason);
  void watch_for_change(const StepCounter::Ended& step, Ticks busy, std::chrono::nanoseconds end);
  void apply(Ticks time = read_ticks());
  [[nodiscard]] Prices prices() const;

  Recording& recording_;
  std::mutex mutex_;
  Control control_;
  StepCounter steps_;
  ShapeSampler shapes_;
  bool samples_shapes_ = false;
  bool insists_on_shapes_ = false;
  std::uint64_t passes_ = 0;
  std::atomic<bool> counts_passes_ = true;
  std::atomic<bool> uses_autograd_ = false;
  std::atomic<std::uint64_t> shaped_operators_ = 0;
  ChangeWatch changes_of_pace_;
  unsigned changes_kept_ = 0;
  std::optional<Budget> budget_;
  std::vector<tw_name*> names_{nullptr};  ///< By id, as far as the budget knows them.

  std::atomic<std::uint32_t> changes_ = 0;
  std::atomic<std::uint32_t> turns_ = 0;
  std::atomic<Ticks> last_pause_ = 0;
  std::atomic<std::uint8_t> left_out_ = 0;
};

}  // namespace tracewick::recorder
