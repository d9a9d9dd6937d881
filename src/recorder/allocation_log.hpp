#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "recorder/api.h"
#include "recorder/stored_ledger.hpp"

namespace tracewick::recorder {

class ThreadLog;

/// See `tw_set_allocation_switch`. One for the CPU, and one for GPUs.
inline std::array<std::atomic<tw_allocation_switch>, 2> allocation_switches{};
/// See `tw_follow_all_allocations`. Forks inherit both.
inline std::atomic<bool> follows_all_allocations = false;
inline std::atomic<std::uint32_t> epoch_with_every_tensor = 0;

/// Keeps in the file what holds the memory of tensors. docs/reference/figures.md describes the
/// result.
class AllocationLog {
 public:
  AllocationLog(ChunkPool& chunks, LossCounters& losses) : losses_(losses), ledger_(chunks, 0) {}

  /// Returns whether the block is followed, so that its release must be reported.
  bool allocate(ThreadLog& log, const tw_allocation& block);
  void release(ThreadLog& log, const tw_allocation& block);
  void add_earlier(std::int32_t gpu, std::int64_t bytes);

  void note_loop_start();
  /// Call only while all allocations are followed.
  void end_step(std::int64_t number);
  /// Leaves the ledger as it is for the rest of the recording.
  void close();
  [[nodiscard]] bool follows_all() const { return follows_all_allocations && !is_closed_; }

  // Unless all allocations are followed, `LeakSearch` samples some steps. `set_sampling` switches
  // the sources, so call it with no lock of the recorder held.

  void set_sampling(bool on);
  StoredLedger& ledger() { return ledger_; }
  [[nodiscard]] std::uint64_t allocations() const { return allocations_; }

  /// The number of steps followed so far, or -1 if no tensors need classifying. Classifying stops
  /// the job, so sampled steps count only if tensors pile up over several of them.
  [[nodiscard]] std::int64_t followed_steps();
  void classify(std::span<const tw_block_use> uses);

 private:
  struct KnownSite {
    std::uint64_t hash = 0;
    format::Ledger::Entry* entry = nullptr;
  };

  format::Ledger::Book* book_of(std::int32_t gpu);
  format::Ledger::Entry* find_entry(ThreadLog& log, const tw_allocation& block, bool joins_graph);
  void write_counter(ThreadLog& log, std::int64_t bytes);

  LossCounters& losses_;
  std::atomic<bool> is_sampling_ = false;
  std::atomic<bool> is_closed_ = false;
  std::atomic<std::int64_t> whole_steps_ = 0;
  std::atomic<std::uint64_t> allocations_ = 0;  // Of the sampled steps.
  std::atomic<tw_name*> counter_ = nullptr;

  StoredLedger ledger_;
  std::vector<KnownSite> sites_;  // A cache, by a hash of all that determines a `HolderKey`.
};

}  // namespace tracewick::recorder
