#include "analysis/gpu/distribution.hpp"

#include <algorithm>
#include <bit>

namespace tracewick::analysis::gpu {
namespace {

std::int64_t rounded(std::int64_t value) {
  constexpr std::uint64_t kKeptBits = 10;
  const auto bits = static_cast<std::uint64_t>(value);
  const std::uint64_t step = std::bit_floor(std::max<std::uint64_t>(1, bits >> (kKeptBits - 1)));
  return static_cast<std::int64_t>(bits & ~(step - 1));
}

}  // namespace

void Distribution::add(std::int64_t value) {
  ++count_;
  total_ += value;
  most_ = std::max(most_, value);
  exact_.push_back(value);
  round_values();
}

void Distribution::merge(const Distribution& other) {
  count_ += other.count_;
  total_ += other.total_;
  most_ = std::max(most_, other.most_);
  exact_.insert(exact_.end(), other.exact_.begin(), other.exact_.end());
  for (const auto& [value, count] : other.rounded_) rounded_[value] += count;
  round_values();
}

void Distribution::round_values() {
  if (count_ <= kExactLimit) return;
  for (const std::int64_t value : exact_) ++rounded_[rounded(value)];
  exact_.clear();
}

std::optional<std::int64_t> Distribution::percentile(int percent) const {
  if (count_ == 0) return std::nullopt;
  std::int64_t rank = std::max<std::int64_t>(1, ((count_ * percent) + 99) / 100);
  if (rank == count_) return most_;
  if (!exact_.empty()) {
    const auto nth = exact_.begin() + rank - 1;
    std::ranges::nth_element(exact_, nth);
    return *nth;
  }
  for (const auto& [value, count] : rounded_) {
    rank -= count;
    if (rank <= 0) return value;
  }
  return most_;
}

}  // namespace tracewick::analysis::gpu
