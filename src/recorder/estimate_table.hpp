#pragma once

#include <chrono>
#include <mutex>
#include <unordered_map>

#include "format/estimates.hpp"

namespace tracewick::recorder {

class ChunkPool;

/// Sums up, by name, the sampled time of calls that are not recorded.
class EstimateTable {
 public:
  explicit EstimateTable(ChunkPool& chunks) : chunks_(chunks) {}

  /// Only for the sampler's thread. `self` may be negative.
  void add(format::NameId name, std::chrono::nanoseconds total, std::chrono::nanoseconds self,
           bool is_on_loop);
  void end_step(bool is_steady);

 private:
  /// Returns null if there is no room.
  format::NameEstimate* entry_for(format::NameId name);

  ChunkPool& chunks_;
  format::EstimatesInChunk* chunk_ = nullptr;
  std::unordered_map<format::NameId, format::NameEstimate*> entries_;

  std::mutex mutex_;
  std::unordered_map<format::NameEstimate*, std::int64_t> self_in_step_;
};

}  // namespace tracewick::recorder
