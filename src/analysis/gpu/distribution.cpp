#include "analysis/gpu/distribution.hpp"

#include <algorithm>
#include <bit>

namespace tracewick::analysis::gpu {
namespace {

/// Small values have a bucket each; then each doubling of the value has this many.
constexpr std::uint64_t kBuckets = 512;

std::size_t bucket_of(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  const std::uint64_t dropped = std::bit_width(bits / (2 * kBuckets));
  return (dropped * kBuckets) + (bits >> dropped);
}

std::int64_t least_in(std::size_t bucket) {
  const std::uint64_t dropped = std::max<std::uint64_t>(1, bucket / kBuckets) - 1;
  return static_cast<std::int64_t>((bucket - (dropped * kBuckets)) << dropped);
}

}  // namespace

void Distribution::add(std::int64_t value) {
  value = std::max<std::int64_t>(0, value);  // A difference of absurd times can wrap round.
  ++count_;
  total_ += value;
  most_ = std::max(most_, value);
  exact_.push_back(value);
  round_values();
}

void Distribution::add_unseen(std::int64_t count, std::int64_t total, std::int64_t most) {
  unseen_ += count;
  total_ += total;
  most_ = std::max(most_, most);
}

void Distribution::merge(const Distribution& other) {
  unseen_ += other.unseen_;
  count_ += other.count_;
  total_ += other.total_;
  most_ = std::max(most_, other.most_);
  exact_.insert(exact_.end(), other.exact_.begin(), other.exact_.end());
  rounded_.resize(std::max(rounded_.size(), other.rounded_.size()));
  for (std::size_t at = 0; at < other.rounded_.size(); ++at) rounded_[at] += other.rounded_[at];
  round_values();
}

void Distribution::round_values() {
  if (count_ <= kExactLimit) return;
  rounded_.resize(bucket_of(most_) + 1);
  for (const std::int64_t value : exact_) ++rounded_[bucket_of(value)];
  exact_.clear();
}

std::optional<std::int64_t> Distribution::percentile(int percent) const {
  if (count() == 0) return std::nullopt;
  if (percent == 100) return most_;
  if (count_ == 0) return std::min(most_, total_ / unseen_);
  std::int64_t rank = std::max<std::int64_t>(1, ((count_ * percent) + 99) / 100);
  if (rank == count_ && unseen_ == 0) return most_;
  if (!exact_.empty()) {
    const auto nth = exact_.begin() + rank - 1;
    std::ranges::nth_element(exact_, nth);
    return *nth;
  }
  for (std::size_t bucket = 0; bucket < rounded_.size(); ++bucket) {
    rank -= rounded_[bucket];
    if (rank <= 0) return least_in(bucket);
  }
  return most_;
}

}  // namespace tracewick::analysis::gpu
