#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "trace/history.hpp"

namespace tracewick::analysis {

/// How many names of each kind a stretch has.
struct NameCounts {
  std::size_t by_self_time = 20;
  std::size_t users_by_total_time = 12;
  std::size_t kernels = 8;
};

/// `names` has the name at each position that `costs` refer to.
void keep_costliest(std::vector<trace::NameCost>& costs, NameCounts counts, const auto& names,
                    const auto& is_users) {
  using trace::NameCost;
  const auto is_kernel = [&names](const NameCost& cost) {
    return is_device_work(names[cost.name].category);
  };
  auto rest = costs.begin();
  const auto take = [&](std::size_t count, const auto& is_eligible, trace::Nanos NameCost::* key) {
    const auto eligible_end = std::partition(rest, costs.end(), is_eligible);
    const auto end = rest + std::min<std::ptrdiff_t>(count, eligible_end - rest);
    std::partial_sort(rest, end, eligible_end, [&](const NameCost& one, const NameCost& other) {
      return one.*key != other.*key ? one.*key > other.*key : names[one.name] < names[other.name];
    });
    rest = end;
  };
  take(counts.users_by_total_time, is_users, &NameCost::total);
  take(counts.kernels, is_kernel, &NameCost::total);
  take(
      counts.by_self_time, [&](const NameCost& cost) { return cost.self > 0 && !is_kernel(cost); },
      &NameCost::self);
  costs.erase(rest, costs.end());
}

}  // namespace tracewick::analysis
