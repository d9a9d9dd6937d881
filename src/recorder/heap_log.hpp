#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/heap.hpp"
#include "recorder/stored_ledger.hpp"

namespace tracewick::recorder {

class ThreadLog;

/// See `tw_set_heap_switch`.
inline std::atomic<tw_heap_switch> heap_switch = nullptr;

/// Keeps in the file which lines made the sampled Python objects and arrays that are still alive.
class HeapLog {
 public:
  explicit HeapLog(ChunkPool& chunks) : ledger_(chunks, format::Ledger::kMostBooks) {}

  bool allocate(ThreadLog& log, tw_heap heap, const void* address, std::int64_t bytes,
                std::uint64_t calls);
  bool release(const void* address);
  void note_kept_graph(format::NameId function, format::NameId variable, std::int64_t steps);

  /// Calls the source's switch if `interest()` changes.
  void set_sampling(bool on);
  [[nodiscard]] tw_heap_interest interest() const { return interest_; }
  StoredLedger& ledger() { return ledger_; }
  /// What sampling has cost, counted in allocations of tensors that would cost as much.
  [[nodiscard]] std::uint64_t cost() const { return cost_; }

 private:
  StoredLedger ledger_;
  std::atomic<tw_heap_interest> interest_ = TW_NO_BLOCKS;
  std::atomic<std::uint64_t> cost_ = 0;
};

}  // namespace tracewick::recorder
