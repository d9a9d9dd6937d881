#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/codec.hpp"
#include "recorder/api.h"
#include "recorder/recording.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {

struct StackEntry {
  const void* key = nullptr;
  Ticks start = 0;
  tw_name* name = nullptr;
  format::Origin origin = format::Origin::kSeen;
  bool is_adopted = false;         ///< Only valid for an `origin` other than `kSeen`.
  bool hidden = false;             ///< Not written: beyond --max-depth, or added by the sampler.
  bool adds_depth = false;         ///< Counts towards --max-depth.
  const void* real_key = nullptr;  ///< The key, while `key` holds `kWithheldKey`.
  // These two let the slice be erased if it ends within --min-duration.
  format::Unit* cursor_before = nullptr;
  Ticks time_before = 0;
};

/// Stands in for the key of a call whose end must take the slow path.
inline constexpr char kWithheldKey = 0;

inline const void* key_of(const StackEntry& entry) {
  return entry.key == &kWithheldKey ? entry.real_key : entry.key;
}

inline bool is_call(const tw_name& name) {
  return name.category == format::Category::kPythonCall ||
         name.category == format::Category::kCCall;
}

/// All that the usual event needs: no lock, no allocation, one cache line. It declines anything
/// unusual, which `ThreadLog` then handles.
struct FastPath {
  /// `make_stamp(epoch, 0)` while this path may be used.
  std::uint64_t base = kClosed;
  Ticks time = 0;
  StackEntry* top = nullptr;
  StackEntry* last_entry = nullptr;
  Lease lease;
  /// The entry that set the thread's part of the split. Its end must be reported.
  const StackEntry* part_owner = nullptr;
  /// Whether the module has changed since the last sequence number, so an operator needs a new one.
  bool has_changed_module = false;

  static constexpr std::uint64_t kClosed = 1;

  bool try_enter(std::uint64_t current_base, tw_name* name, const void* key, Ticks now) {
    const std::uint64_t id = name->stamp.load(std::memory_order_acquire) - current_base;
    if (id >= format::kShortNameLimit || !ready(current_base, now) || top == last_entry)
        [[unlikely]] {
      return false;
    }
    lease.cursor = format::write_begin(lease.cursor, now - time, id);
    ++lease.events;
    time = now;
    ++top;
    top->key = key;
    top->start = now;
    top->name = name;
    top->origin = format::Origin::kSeen;
    return true;
  }

  bool try_leave(std::uint64_t current_base, const void* key, Ticks now) {
    if (!ready(current_base, now) || top->key != key) [[unlikely]] {
      return false;
    }
    lease.cursor = format::write_end(lease.cursor, now - time);
    time = now;
    --top;
    return true;
  }

  void write_sequence(std::int64_t number) {
    if (lease.room() >= format::units_for<format::Sequence>())
      lease.cursor =
          format::write_typed(lease.cursor, format::Sequence{static_cast<std::uint32_t>(number)});
  }

 private:
  [[nodiscard]] bool ready(std::uint64_t current_base, Ticks now) const {
    return base == current_base && now - time < format::kShortDeltaLimit && lease.room() >= 2;
  }
};

/// A copy of a running thread's state. Its innermost entry may be torn.
struct ThreadView {
  std::uint32_t tid = 0;
  const void* interpreter_thread = nullptr;
  Ticks last_event = 0;
  Ticks seen = 0;
  bool awaits_first_batch = false;
  bool lacks_calls = false;       ///< See `tw_leave_calls_out`.
  std::vector<StackEntry> stack;  ///< Outermost first.
};

/// See `tw_set_thread_setup`.
inline std::atomic<tw_thread_setup> thread_setup = nullptr;

/// One thread's events in one recording. Only that thread changes it.
class ThreadLog : public FastPath {
 public:
  ThreadLog(std::shared_ptr<Recording> recording, std::uint32_t index, format::Origin callers);
  ThreadLog(const ThreadLog&) = delete;
  ThreadLog& operator=(const ThreadLog&) = delete;
  ThreadLog(ThreadLog&&) = delete;
  ThreadLog& operator=(ThreadLog&&) = delete;
  ~ThreadLog();

  [[nodiscard]] Recording& recording() const { return *recording_; }
  [[nodiscard]] std::uint32_t tid() const { return tid_; }

  /// Outermost first.
  [[nodiscard]] std::span<const StackEntry> stack() const { return {stack_.data() + 1, depth()}; }

  /// The start of the outermost operator on the stack, or 0.
  [[nodiscard]] Ticks operator_start() const {
    const auto is_operator = [](const StackEntry& entry) {
      return entry.name != nullptr && entry.name->category == format::Category::kOperator;
    };
    // Mostly the operator has set the thread's part of the split, which spares a search.
    if (part_owner != nullptr && is_operator(*part_owner)) return part_owner->start;
    const auto found = std::ranges::find_if(stack(), is_operator);
    return found == stack().end() ? 0 : found->start;
  }

  /// Another thread calls this, holding the lock of the recording's `ThreadList`.
  void copy_to(ThreadView& view, bool with_stack) const;

  /// Catches up with pauses and muted functions. Call it before anything below.
  void follow_changes() {
    if (changes_seen_ != recording_->governor().changes()) [[unlikely]] {
      take_in_changes();
    }
    if (needs_setup()) [[unlikely]] {
      base = kClosed;
    }
  }
  [[nodiscard]] bool is_paused() const { return turns_seen_ % 2 != 0; }
  [[nodiscard]] bool is_filtered() const;
  /// Returns `now`, or a new reading if the thread's set-up or catching up has written a later
  /// time.
  [[nodiscard]] Ticks later(Ticks now) const { return time > now ? read_ticks() : now; }

  /// Tells the budget, if there is one, what the thread has cost since the last time.
  void report_spending();
  void charge_function(tw_name& name, Ticks time_taken);
  void charge_detail(Ticks time_taken) { on_detail_ += time_taken; }
  [[nodiscard]] bool may_add_message();
  void leave_calls_out(bool (*stays)(const void* key));
  void take_calls_in();

  /// Call after entering a slice. The fast path may skip this for a call.
  void note_entered(Ticks now) {
    if (top->name->category == format::Category::kOperator) {
      split_.count_operator(trace::weight_of(meaning_of(*top->name).role));
      ++work_.operators;
    }
    if (ThreadSplit::part_of(top->name->category) > split_.part()) raise_part(now);
  }
  /// Call after the slice `part_owner` has ended.
  void lower_part(Ticks now);
  [[nodiscard]] SplitReading read_split(Ticks now);
  void note_loop_start();

  /// Asks for the calls already running, unless they are known. True if it did.
  bool find_callers(tw_stack_provider provider);
  void adopt(tw_name& name, const void* key);
  void forget_stack();
  void switch_stack(const void* from, const void* to);
  void hide_operators(bool hidden);

  bool enter(tw_name& name, const void* key, Ticks now);
  bool leave_innermost(const void* key, Ticks now);
  void leave(const void* key, Ticks now);
  bool enter_with_inputs(tw_name& name, const void* key, std::span<const tw_input> inputs);
  bool enter_module(tw_name& name, const void* key, tw_name* path);
  void note_sequence(std::int64_t number);
  [[nodiscard]] bool is_innermost(const void* key) const;
  void note_slice(std::string_view notes);
  void note_task(std::uint64_t task, std::string_view name);

  std::uint64_t begin_range(tw_name& name);
  std::uint64_t begin_noted_range(tw_name& name, std::string_view notes);
  void end_range(std::uint64_t token);
  void instant(tw_name& name);
  void noted_instant(tw_name& name, std::string_view notes);
  void counter(tw_name& name, double value);
  /// A counter's sample at the time of the latest event, which spares reading the clock.
  void count_memory(tw_name& name, std::int64_t bytes);
  void rename(std::string_view name);

  void calibrate(void (*work)(void*), void* context, std::size_t most_slices);
  void note_callback_time(Ticks ticks);
  /// The thread is ending.
  void finish();

  bool has_stepped = false;
  const void* interpreter_thread = nullptr;
  /// Autograd's node count at the latest allocation, and the operator in which the count last rose.
  std::uint64_t graph_nodes = 0;
  Ticks graph_operator_start = 0;

 private:
  /// Says that the entry at `depth` is a turn of an asyncio task, if it still has this start.
  struct TaskNote {
    std::size_t depth;
    Ticks start;
    std::uint64_t task;
    std::string name;
  };

  struct SuspendedStack {
    std::vector<StackEntry> entries;  ///< Outermost first, with the origins to resume them with.
    std::vector<TaskNote> tasks;
    bool knows_callers = false;
  };

  [[nodiscard]] std::size_t depth() const { return top - stack_.data(); }
  [[nodiscard]] std::uint64_t slices() const { return earlier_slices_ + lease.events; }
  void report_work();
  [[nodiscard]] bool needs_setup() const {
    return setup_done_ != thread_setup.load(std::memory_order_relaxed);
  }
  void push(tw_name& name, format::NameId id, const void* key, Ticks now, format::Origin origin);
  void push(StackEntry entry, format::NameId id);
  /// False if the slice was too short to keep.
  bool pop(Ticks now);
  void raise_part(Ticks now);
  /// The thread has had no event for a while, and may have been waiting.
  void note_gap(Ticks now);
  void pass_time(Ticks now);
  void drop_stacks(Ticks now);
  SuspendedStack suspend(Ticks now);
  void resume(const SuspendedStack& stack, Ticks now);
  /// Resumes the slices of `staying_` up to the call with this key, or the rest if it is null.
  /// Returns false if no call has the key.
  bool resume_staying(const void* key);
  /// Returns the CPU time outside operators since the last call, in nanoseconds.
  double take_time_in_python();
  void take_in_changes();
  void end_muted_calls(Ticks now);
  [[nodiscard]] bool is_muted(const StackEntry& entry) const;
  void open_or_close_fast_path();
  void erase_from(format::Unit* position, Ticks time_there);
  void drop_closed_ranges();

  /// Makes room for a record and its time. On failure, counts the lost event and returns false.
  bool make_room(std::size_t units);
  bool open_segment(std::size_t units);
  /// Writes the time that the next record cannot hold, and returns the ticks left for it.
  Ticks move_time(Ticks now, bool record_holds_delta);
  template <typename Payload>
  void write(const Payload& payload, std::string_view tail = {});
  /// Enters a slice and describes it in the same chunk, or the reader could not join the records.
  template <typename Payload>
  bool enter_and_describe(tw_name& name, const void* key, const Payload& payload,
                          std::string_view tail = {});

  std::shared_ptr<Recording> recording_;
  const std::uint32_t index_;
  const std::uint32_t tid_;
  std::uint32_t ordinal_ = 0;
  std::string name_;

  std::vector<StackEntry> stack_;  ///< The first entry is a sentinel.
  bool knows_callers_ = false;
  format::Origin callers_origin_;
  format::Origin suspended_origin_;  ///< Of the calls of a stack that is not in `suspended_`.
  std::unordered_map<const void*, SuspendedStack> suspended_;
  std::vector<TaskNote> tasks_;
  tw_thread_setup setup_done_ = nullptr;
  std::uint32_t call_depth_ = 0;
  /// Slices up to this depth cannot be erased: a later record must stay.
  std::size_t kept_depth_ = 0;
  bool calibrating_ = false;
  bool calibration_interrupted_ = false;
  bool operators_hidden_ = false;
  LossCounters::Counter too_short_;
  LossCounters::Counter too_deep_;

  std::uint32_t changes_seen_ = 0;
  std::uint32_t turns_seen_ = 0;
  std::vector<format::NameId> unreported_;
  const format::Unit* reported_to_ = nullptr;
  std::chrono::nanoseconds reported_at_ = read_clock(CLOCK_MONOTONIC);
  std::unordered_map<format::NameId, Ticks> on_extras_;
  Ticks on_detail_ = 0;
  Ticks no_messages_until_ = 0;
  std::optional<LossCounters::Counter> messages_left_out_;
  Ticks in_python_before_ = read_ticks();
  std::chrono::nanoseconds cpu_time_before_ = read_clock(CLOCK_THREAD_CPUTIME_ID);
  bool leaves_calls_out_ = false;
  /// The slices that were open while calls were left out. They resume once their callers are found.
  std::vector<StackEntry> staying_;

  std::uint64_t earlier_slices_ = 0;
  std::uint64_t slices_reported_ = 0;
  CostMeter::Work work_;

  std::string inputs_;
  ThreadSplit split_;
  Ticks gaps_noted_until_ = 0;
  Ticks next_reading_ = 0;

  std::vector<format::OpenRange> open_ranges_;
  std::uint32_t ranges_begun_ = 0;
};

}  // namespace tracewick::recorder
