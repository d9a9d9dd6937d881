#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace tracewick::trace {

/// A stable sort that is quick on a few sorted lists laid end to end, such as one for each track.
template <typename Item, typename KeyOf = std::identity>
void merge_runs(std::vector<Item>& items, KeyOf key_of = {}) {
  constexpr int kMostMerges = 4;
  auto sorted_until = std::ranges::is_sorted_until(items, {}, key_of);
  for (int merges = 0; sorted_until != items.end(); ++merges) {
    if (merges == kMostMerges) {
      std::ranges::stable_sort(items, {}, key_of);
      return;
    }
    const auto run_end = std::ranges::is_sorted_until(sorted_until, items.end(), {}, key_of);
    std::ranges::inplace_merge(items.begin(), sorted_until, run_end, {}, key_of);
    sorted_until = run_end;
  }
}

}  // namespace tracewick::trace
