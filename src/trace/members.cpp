#include "trace/members.hpp"

#include <algorithm>

namespace tracewick::trace {
namespace {

/// The limit for a strided run is lower, since tables spell out its ranks one by one.
constexpr std::int64_t kMostStrided = 1 << 16;

bool is_rank(std::int64_t number) { return number >= 0 && number < kMostRanks; }

}  // namespace

Members::Members(std::span<const std::int64_t> ranks) {
  for (const std::int64_t rank : ranks) add(rank);
}

bool Members::add(std::int64_t first, std::int64_t stride, std::int64_t count) {
  if (count <= 0) return count == 0;
  if (count == 1) stride = 1;
  const std::int64_t room = kMostRanks - static_cast<std::int64_t>(size());
  if (count > (stride == 1 ? room : std::min(room, kMostStrided))) return false;
  if (stride == 0 || stride <= -kMostRanks || stride >= kMostRanks) return false;
  const Run added{first, stride, count};
  if (!is_rank(first) || !is_rank(added.at(count - 1))) return false;
  // Once three ranks are added singly, the last run has this stride, whatever came before.
  const std::int64_t singly = std::min<std::int64_t>(count, 3);
  for (std::int64_t index = 0; index < singly; ++index) add_one(added.at(index));
  runs_.back().count += count - singly;
  return true;
}

void Members::add_one(std::int64_t rank) {
  if (!runs_.empty()) {
    Run& last = runs_.back();
    if (last.count == 1) last.stride = rank - last.first;
    if (last.at(last.count) == rank) {
      ++last.count;
      return;
    }
  }
  runs_.push_back({rank, 1, 1, size()});
}

std::int64_t Members::operator[](std::size_t position) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, position, {}, &Run::position));
  return run.at(static_cast<std::int64_t>(position - run.position));
}

std::vector<std::int64_t> Members::listed() const {
  std::vector<std::int64_t> ranks;
  ranks.reserve(size());
  for (const Run& run : runs_) {
    for (std::int64_t index = 0; index < run.count; ++index) ranks.push_back(run.at(index));
  }
  return ranks;
}

}  // namespace tracewick::trace
