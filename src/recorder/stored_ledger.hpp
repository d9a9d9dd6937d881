#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "format/ledger.hpp"
#include "recorder/chunk_pool.hpp"

namespace tracewick::recorder {

/// A ledger whose records lie in the file. Lock it around each use.
class StoredLedger final : format::Ledger::Store {
 public:
  StoredLedger(ChunkPool& chunks, std::uint32_t first_account)
      : chunks_(chunks), ledger_(*this, first_account) {}

  /// A spin lock. It is held for some tens of nanoseconds, which a mutex would double.
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

  format::Ledger* operator->() { return &ledger_; }

  /// These three are for a ledger that follows only sampled steps. With `counts_time`, stretches of
  /// time stand in for steps, and their blocks are forgotten once real steps begin.
  void begin_sample(bool counts_time);
  void end_sampled_steps(std::int64_t count);
  void forget_sample();

 private:
  void wait() const;
  format::AccountFigures* new_account(std::uint32_t number) override;
  format::HolderFigures* new_holder() override;
  template <typename Figures, typename Record>
  Figures* new_record(const Record& record);

  std::atomic<bool> is_held_ = false;
  ChunkPool& chunks_;
  format::Ledger ledger_;
  std::span<format::Unit> room_;
  std::vector<format::AccountFigures*> accounts_;
  bool is_sampled_ = false;
  bool counts_time_ = false;
};

}  // namespace tracewick::recorder
