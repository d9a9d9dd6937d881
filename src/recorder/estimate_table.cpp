#include "recorder/estimate_table.hpp"

#include <tuple>

#include "recorder/chunk_pool.hpp"

namespace tracewick::recorder {

format::NameEstimate* EstimateTable::entry_for(format::NameId name) {
  constexpr std::size_t kInAChunk = std::tuple_size_v<format::EstimatesInChunk>;
  constexpr std::size_t kMostEntries = 8 * kInAChunk;
  if (const auto known = entries_.find(name); known != entries_.end()) return known->second;
  if (entries_.size() == kMostEntries || name == format::kUnnamed) return nullptr;
  const std::size_t position = entries_.size() % kInAChunk;
  if (position == 0) {
    format::Chunk* const chunk = chunks_.take_for_history().first;
    if (chunk == nullptr) return nullptr;
    chunk_ = &format::begin_in_place<format::Estimates, format::EstimatesInChunk>(*chunk);
  }
  (*chunk_)[position].name = name;
  return entries_[name] = &(*chunk_)[position];
}

void EstimateTable::add(format::NameId name, std::chrono::nanoseconds total,
                        std::chrono::nanoseconds self, bool is_on_loop) {
  format::NameEstimate* const entry = entry_for(name);
  if (entry == nullptr) return;
  entry->total_ns += total.count();
  entry->self_ns += self.count();
  if (!is_on_loop || self.count() == 0) return;
  const std::scoped_lock lock(mutex_);
  self_in_step_[entry] += self.count();
}

void EstimateTable::end_step(bool is_steady) {
  const std::scoped_lock lock(mutex_);
  if (self_in_step_.empty()) return;
  for (const auto& [entry, time] : self_in_step_) entry->self_in_steps_ns += is_steady ? time : 0;
  self_in_step_.clear();
}

}  // namespace tracewick::recorder
