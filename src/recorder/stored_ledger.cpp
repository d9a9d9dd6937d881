#include "recorder/stored_ledger.hpp"

#include <mutex>
#include <thread>
#include <utility>

namespace tracewick::recorder {

void StoredLedger::wait() const {
  constexpr int kSpinsBeforeSleeping = 2000;
  for (int spin = 0; spin < kSpinsBeforeSleeping; ++spin) {
    if (!is_held_.load(std::memory_order_relaxed)) return;
  }
  constexpr std::chrono::microseconds kBackOff{20};
  std::this_thread::sleep_for(kBackOff);  // The lock's holder may need this core.
}

template <typename Figures, typename Record>
Figures* StoredLedger::new_record(const Record& record) {
  constexpr std::size_t kUnits = format::units_for<Record>(sizeof(Figures));
  if (room_.size() < kUnits) {
    format::Chunk* const chunk = chunks_.take_for_history().first;
    if (chunk == nullptr) return nullptr;
    room_ = chunk->units;
  }
  format::Unit* const start = std::exchange(room_, room_.subspan(kUnits)).data();
  format::write_typed(start, record, format::bytes_of(Figures{}));
  return reinterpret_cast<Figures*>(start + format::units_for<Record>());
}

format::AccountFigures* StoredLedger::new_account(std::uint32_t number) {
  auto* const figures = new_record<format::AccountFigures>(format::Account{number});
  if (figures == nullptr) return nullptr;
  figures->is_sampled = is_sampled_ ? 1 : 0;
  figures->counts_time = counts_time_ ? 1 : 0;
  return accounts_.emplace_back(figures);
}

format::HolderFigures* StoredLedger::new_holder() {
  return new_record<format::HolderFigures>(format::Holder{});
}

void StoredLedger::begin_sample(bool counts_time) {
  const std::scoped_lock lock(*this);
  is_sampled_ = true;
  counts_time_ = counts_time;
  for (format::AccountFigures* const account : accounts_)
    account->counts_time = counts_time ? 1 : 0;
  ledger_.resume();
}

void StoredLedger::end_sampled_steps(std::int64_t count) {
  const std::scoped_lock lock(*this);
  ledger_.end_step(ledger_.step() + count, ledger_.step() + count);
}

void StoredLedger::forget_sample() {
  const std::scoped_lock lock(*this);
  if (is_sampled_) ledger_.forget();
}

}  // namespace tracewick::recorder
