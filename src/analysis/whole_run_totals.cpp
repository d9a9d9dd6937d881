#include <algorithm>
#include <cstdlib>

#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {

using trace::Nanos;

std::vector<CallTotals> whole_run_totals(const trace::Process& process, const HostSweep& host) {
  std::vector<CallTotals> all = host.by_name;
  if (all.empty()) return all;  // An outline has no sweep.
  for (const trace::EarlierTotals& earlier : process.omissions.earlier) {
    all[earlier.name] += {.calls = earlier.calls,
                          .total = earlier.total,
                          .self = earlier.self,
                          .total_cost = earlier.total_cost,
                          .self_cost = earlier.self_cost};
  }
  for (const trace::EarlierTotals& earlier : process.omissions.earlier_in_steps) {
    CallTotals& totals = all[earlier.name];
    totals.self_in_steps = std::min(totals.self, totals.self_in_steps + earlier.self);
  }
  for (const trace::Estimate& estimate : process.omissions.estimates) {
    all[estimate.name] += {.total = estimate.total,
                           .self = estimate.self,
                           .self_in_steps = estimate.self_in_steps,
                           .estimated = std::max(estimate.total, std::abs(estimate.self))};
  }
  for (CallTotals& totals : all) {
    if (totals.estimated == 0) continue;
    totals.self = std::clamp<Nanos>(totals.self, 0, std::max<Nanos>(0, totals.total));
    totals.self_in_steps = std::clamp<Nanos>(totals.self_in_steps, 0, totals.self);
  }
  // The cost of recording comes from mean prices, so it may exceed a name's measured time.
  for (CallTotals& totals : all) {
    // If the callees' cost exceeds their time, the rest was spent in this name's self time. That at
    // most doubles `self_cost`, which already has half of each callee's price.
    const Nanos excess_cost = (totals.total_cost - totals.self_cost) - (totals.total - totals.self);
    if (totals.total >= totals.self)
      totals.self_cost += std::max<Nanos>(0, std::min(excess_cost, totals.self_cost));
    totals.self_cost = std::clamp<Nanos>(totals.self_cost, 0, std::max<Nanos>(0, totals.self));
    const Nanos most = std::max(totals.self_cost, totals.total - (totals.self - totals.self_cost));
    totals.total_cost =
        totals.total < totals.self ? 0 : std::clamp(totals.total_cost, totals.self_cost, most);
  }
  return all;
}

}  // namespace tracewick::analysis
