#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Collects non-negative values for percentiles. These are exact up to `kExactLimit` values. Beyond
/// that they are rounded down by at most 0.2%, so that memory stays bounded.
class Distribution {
 public:
  static constexpr std::int64_t kExactLimit = 20'000;

  void add(std::int64_t value);
  /// Adds values known only as sums. They affect the count, total and maximum, but no percentile.
  void add_unseen(std::int64_t count, std::int64_t total, std::int64_t most);
  void merge(const Distribution& other);

  [[nodiscard]] std::int64_t count() const { return count_ + unseen_; }
  [[nodiscard]] std::int64_t total() const { return total_; }
  /// The least value that `percent` of the values do not exceed; empty without values.
  [[nodiscard]] std::optional<std::int64_t> percentile(int percent) const;

  TRACEWICK_FIELDS(count_, unseen_, total_, most_, exact_, rounded_)

 private:
  void round_values();

  std::int64_t count_ = 0;
  std::int64_t unseen_ = 0;
  std::int64_t total_ = 0;
  std::int64_t most_ = 0;
  mutable std::vector<std::int64_t> exact_;  // `percentile` reorders it.
  std::vector<std::int64_t> rounded_;        // Counts by bucket.
};

}  // namespace tracewick::analysis::gpu
