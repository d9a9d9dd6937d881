#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "format/ledger.hpp"
#include "recorder/api.h"
#include "recorder/chunk_pool.hpp"
#include "recorder/growth_watch.hpp"

namespace tracewick::recorder {

class ThreadLog;

/// See `tw_set_allocation_switch`. One for the CPU, and one for GPUs.
inline std::array<std::atomic<tw_allocation_switch>, 2> allocation_switches{};
/// See `tw_follow_all_allocations`. Forks inherit both.
inline std::atomic<bool> follows_all_allocations = false;
inline std::atomic<std::uint32_t> epoch_with_every_tensor = 0;

/// Keeps in the file what holds the memory of tensors. docs/memory.md describes the result.
class AllocationLog final : format::Ledger::Store {
 public:
  AllocationLog(ChunkPool& chunks, LossCounters& losses) : chunks_(chunks), losses_(losses) {}

  /// Returns whether it wants to hear of the block's release.
  bool allocate(ThreadLog& log, const tw_allocation& block);
  void release(ThreadLog& log, const tw_allocation& block);
  void add_earlier(std::int32_t gpu, std::int64_t bytes);

  void note_loop_start();
  /// Call it with no lock held: it may turn the sources of allocations on or off.
  void end_step(std::int64_t number, std::int64_t bytes_in_use);

  /// The number of steps for which it has followed allocations, or -1 if it follows none now.
  [[nodiscard]] std::int64_t followed_steps() const;
  void classify(std::span<const tw_block_use> uses);

 private:
  /// Held for some tens of nanoseconds, which a mutex would double.
  class BriefLock {
   public:
    void lock() {
      while (is_held_.exchange(true, std::memory_order_acquire)) wait();
    }
    void unlock() { is_held_.store(false, std::memory_order_release); }

   private:
    void wait() const;
    std::atomic<bool> is_held_ = false;
  };

  struct KnownSite {
    std::uint64_t hash = 0;
    format::Ledger::Entry* entry = nullptr;
  };

  format::AccountFigures* new_account(std::uint32_t number) override;
  format::HolderFigures* new_holder() override;
  template <typename Figures, typename Record>
  Figures* new_record(const Record& record);

  format::Ledger::Book* book_of(std::int32_t gpu);
  format::Ledger::Entry* find_entry(ThreadLog& log, const tw_allocation& block, bool joins_graph);
  void write_counter(ThreadLog& log, std::int64_t bytes);

  ChunkPool& chunks_;
  LossCounters& losses_;
  std::atomic<bool> is_sampling_ = false;
  std::atomic<std::int64_t> followed_steps_ = 0;
  std::atomic<tw_name*> counter_ = nullptr;

  BriefLock mutex_;
  format::Ledger ledger_{*this};
  std::span<format::Unit> room_;
  std::vector<KnownSite> sites_;  // By a hash of all that their key follows from.
  GrowthWatch growth_;
  std::uint64_t allocations_ = 0;
};

}  // namespace tracewick::recorder
