#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace tracewick::analysis {

inline constexpr std::uint32_t kNoScope = ~0U;

/// Maps one thread's autograd sequence numbers to the scopes that created those nodes.
class NodeMakers {
 public:
  void add(std::int64_t number, std::uint32_t scope) {
    // An operator that makes no node has the number of the next that does.
    if (!ranges_.empty() && ranges_.back().first == number) ranges_.pop_back();
    if (ranges_.empty() || (ranges_.back().first < number && ranges_.back().second != scope))
      ranges_.emplace_back(number, scope);
  }
  [[nodiscard]] std::uint32_t scope_of(std::int64_t number) const {
    const auto next = std::ranges::upper_bound(ranges_, std::pair(number, kNoScope));
    return next == ranges_.begin() ? kNoScope : next[-1].second;
  }

 private:
  std::vector<std::pair<std::int64_t, std::uint32_t>> ranges_;
};

}  // namespace tracewick::analysis
