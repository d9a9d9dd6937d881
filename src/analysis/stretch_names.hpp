#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "analysis/costliest_names.hpp"
#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {

/// Finds each name's time in each stretch, as the difference of its running totals at the stretch's
/// two ends. `NameState` is the sweep's type, with the members `counted_until` and `track`.
template <class NameState>
class StretchNames {
 public:
  StretchNames(const trace::Names& names, std::span<const trace::Stretch> stretches,
               std::vector<NameState>& states, HostSweep& result)
      : names_(names), stretches_(stretches), states_(states), result_(result) {
    if (stretches.empty()) return;
    next_end_ = stretches.front().time.start;
    counted_.resize(names.size());
  }

  [[nodiscard]] trace::Nanos next_end() const { return next_end_; }
  /// Call this at a name's first slice, and at its first after a stretch without any.
  void watch(trace::NameId name) {
    if (!counted_.empty()) watched_.push_back(name);
  }

  /// Closes the stretches that end by `time`, which the sweep has reached. `running` has been the
  /// innermost name since before those ends.
  [[gnu::noinline]] void pass_ends(trace::Nanos time, trace::NameId running) {
    while (next_end_ <= time && next_end_ != trace::kAllTime.end) {
      std::vector<trace::NameCost> costs = take_costs(time, running);
      if (std::exchange(has_begun_, true)) result_.costliest.push_back(std::move(costs));
      const std::size_t next = result_.costliest.size();
      next_end_ = next < stretches_.size() ? stretches_[next].time.end : trace::kAllTime.end;
    }
  }

 private:
  std::vector<trace::NameCost> take_costs(trace::Nanos time, trace::NameId running) {
    costs_.clear();
    std::erase_if(watched_, [&](trace::NameId id) {
      const CallTotals& totals = result_.by_name[id];
      const trace::Nanos until = states_[id].counted_until;
      const trace::NameCost now{id, static_cast<std::int64_t>(totals.calls),
                                totals.self - (id == running ? time - next_end_ : 0),
                                totals.total - (until > next_end_ ? until - next_end_ : 0)};
      const trace::NameCost before = std::exchange(counted_[id], now);
      if (now.total > before.total) {
        const trace::Nanos total = now.total - before.total;
        costs_.push_back({id, now.calls - before.calls,
                          std::clamp<trace::Nanos>(now.self - before.self, 0, total), total});
      }
      const bool is_quiet = now.total == before.total && until <= next_end_;
      if (is_quiet) states_[id].track = ~0U;
      return is_quiet;
    });
    keep_costliest(costs_, {}, names_, [this](const trace::NameCost& cost) {
      return names_.meaning(cost.name).is_users();
    });
    return costs_;
  }

  const trace::Names& names_;
  std::span<const trace::Stretch> stretches_;
  std::vector<NameState>& states_;
  HostSweep& result_;
  trace::Nanos next_end_ = trace::kAllTime.end;
  bool has_begun_ = false;
  std::vector<trace::NameId> watched_;
  std::vector<trace::NameCost> counted_;  // By name.
  std::vector<trace::NameCost> costs_;
};

}  // namespace tracewick::analysis
