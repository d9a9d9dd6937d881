#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "recorder/busy_devices.hpp"
#include "recorder/chunk_pool.hpp"
#include "recorder/clock.hpp"
#include "recorder/collective_log.hpp"
#include "recorder/cost_meter.hpp"
#include "recorder/device_pauses.hpp"
#include "recorder/flusher.hpp"
#include "recorder/governor.hpp"
#include "recorder/leak_search.hpp"
#include "recorder/loss_counters.hpp"
#include "recorder/memory_meter.hpp"
#include "recorder/names.hpp"
#include "recorder/range_switch.hpp"
#include "recorder/sampler.hpp"
#include "recorder/serving_log.hpp"
#include "recorder/stalls.hpp"
#include "recorder/thread_list.hpp"
#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

struct Settings {
  std::string folder;  ///< Absolute, since the job may change directory.
  std::size_t max_bytes = std::size_t{256} << 20U;
  std::chrono::nanoseconds min_duration{0};
  std::uint32_t max_depth = 0;  ///< 0 is no limit.
  NameFilter filter;
  std::size_t snapshot_bytes = 0;
  double budget = 0;     ///< A share of the time; 0 is no limit.
  bool may_mute = true;  ///< False where calls can only be switched off all together.
  std::optional<std::pair<std::int64_t, std::int64_t>> steps;  ///< The first and last to record.
};

/// One process's file, and all that its threads share: names, clock samples and steps.
class Recording {
 public:
  /// Throws `std::system_error`.
  Recording(Settings settings, std::uint32_t epoch, const format::ProcessFacts& facts);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const std::string& path() const { return file_.path(); }
  [[nodiscard]] std::uint32_t epoch() const { return epoch_; }
  [[nodiscard]] Ticks min_duration() const { return min_duration_; }
  ChunkPool& chunks() { return chunks_; }
  CollectiveLog& collectives() { return collectives_; }
  ServingLog& serving() { return serving_; }
  AllocationLog& allocations() { return allocations_; }
  HeapLog& heap() { return heap_; }
  MemoryMeter& memory_meter() { return memory_meter_; }
  Governor& governor() { return *governor_; }
  History& history() { return history_; }
  Sampler& sampler() { return sampler_; }
  ThreadList& threads() { return threads_; }
  CostMeter& costs() { return costs_; }
  RangesInBackward& ranges_in_backward() { return ranges_in_backward_; }
  LossCounters& losses() { return losses_; }

  /// Defines the name in this file on its first use. May be `kMuted`.
  format::NameId id_of(tw_name& name) {
    const std::uint64_t stamp = name.stamp.load(std::memory_order_acquire);
    return stamp >> 32U == epoch_ ? static_cast<format::NameId>(stamp) : define(name);
  }

  /// For the budget: the names defined since the last call, in the order of their ids.
  std::vector<tw_name*> take_new_names();
  void mute(tw_name& name);
  [[nodiscard]] bool has_muted(const tw_name& name) const { return name.muted_in == epoch_; }
  [[nodiscard]] bool has_muted_any() const { return has_muted_any_; }

  void sample_resident_memory();
  /// Threads call this off their fast path.
  void sample_clocks_if_due(Ticks now) {
    if (now >= next_chore_.load(std::memory_order_relaxed)) do_chores(now);
  }

  void add_step(format::Step step, const SplitReading& reading);
  /// Brings the history up to date. Returns when the thread should do so again.
  Ticks pass_time(const SplitReading& reading);
  /// The main thread calls this after each `pass_time`.
  void look_for_leak(bool is_starting_up) {
    leak_search_->pass_time(history_.memory_in_use(), is_starting_up);
  }
  template <typename Payload>
  void add_milestone(const Payload& payload, std::string_view text = {});
  /// For `SpanBegin`, `SpanEnd` and `Fact`.
  template <typename Payload>
  void add_preparation(const Payload& payload, std::string_view text = {});
  void add_activities(std::span<const tw_activity> activities);
  void note_stall(std::span<const tw_unfinished> work, std::int64_t seen_ns);
  /// Remembers a pause for `add_activities`, which receives events long after they happen.
  void note_pause(bool paused);
  [[nodiscard]] bool has_loop_started() const;
  void note_loop_start(const SplitReading& reading);
  void set_facts(const format::ProcessFacts& facts) { costs_.set_facts(facts); }

  /// Tells the thread that began a range that it need not list it as open any more.
  void note_foreign_end(std::uint64_t token);
  bool take_foreign_end(std::uint64_t token);

  /// Marks the recording as ended. False undoes that, since an exec can fail.
  void set_ended(bool ended) noexcept;
  /// The part of `set_ended` that takes no lock.
  void mark_ended(bool ended) noexcept;
  /// Writes out what is only in memory, if anything is.
  void flush() noexcept;
  TraceFile& file() { return file_; }
  /// For forked children that cannot make a file of their own.
  [[nodiscard]] LossCounters::Counter unrecorded_forks() const { return unrecorded_forks_; }

 private:
  Recording(Settings settings, std::uint32_t epoch, const format::ProcessFacts& facts,
            const format::ProcessIdentity& identity, const format::ClockSample& first);

  format::NameId define(tw_name& name);
  void do_chores(Ticks now);
  void take_sample();
  void give_history_room();
  template <typename Payload>
  bool append(Lease& lease, format::Stream stream, const Payload& payload,
              std::string_view tail = {});

  const Settings settings_;
  const std::uint32_t epoch_;
  TraceFile file_;
  LossCounters losses_;
  LossCounters::Counter unrecorded_forks_ = losses_.of("forks_unrecorded");
  DefinedNames names_;
  CostMeter costs_{file_.header()};
  History history_{costs_};
  Totals totals_{history_, names_, costs_};
  ChunkPool chunks_;
  CollectiveLog collectives_{chunks_, losses_, history_};
  ServingLog serving_{chunks_, losses_, history_};
  AllocationLog allocations_{chunks_, losses_};
  HeapLog heap_{chunks_};
  MemoryMeter memory_meter_{history_, file_.header()};
  RangesInBackward ranges_in_backward_;
  Ticks min_duration_ = 0;
  std::atomic<bool> has_muted_any_ = false;
  std::atomic<Ticks> next_sample_ = 0;
  std::atomic<Ticks> next_chore_ = 0;
  std::atomic<Ticks> poll_gap_ = 0;
  std::atomic<Ticks> last_poll_ = read_ticks();
  std::atomic<Ticks> next_memory_sample_ = 0;

  std::mutex mutex_;
  Lease definitions_;
  Lease milestones_;
  Lease preparation_;
  format::NameId last_id_ = format::kUnnamed;
  std::vector<tw_name*> new_names_;
  std::unordered_set<std::uint64_t> foreign_ends_;

  std::mutex device_mutex_;
  Lease device_;
  DevicePauses device_pauses_;
  BusyDevices busy_devices_;

  std::unique_ptr<Governor> governor_;
  std::unique_ptr<LeakSearch> leak_search_;
  std::optional<Flusher> flusher_;
  ThreadList threads_;
  Sampler sampler_{*this};  // Last, so that its thread ends first.
};

}  // namespace tracewick::recorder
