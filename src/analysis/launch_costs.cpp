#include "analysis/launch_costs.hpp"

#include <algorithm>
#include <cmath>

#include "trace/stack_summary.hpp"

namespace tracewick::analysis {

LaunchCosts launch_costs_of_a_step(const trace::Process& process,
                                   const trace::gpu::DeviceWork& work,
                                   const trace::gpu::Launches& launches) {
  const trace::Steps& steps = process.steps;
  const auto is_held = [&work](const trace::Step& step) {
    return step.is_steady() && work.holds(step.host);
  };
  const auto is_in_held_step = [&](const auto& call) {
    const auto at = steps.index_at(call.time.start);
    return at && is_held(steps.list[*at]);
  };
  const auto count = std::ranges::count_if(steps.list, is_held);
  if (count == 0) return {};
  auto calls = std::ranges::count_if(launches.host_waits, [&](const trace::gpu::WaitCall& wait) {
    return wait.work == nullptr && is_in_held_step(wait);
  });
  trace::Nanos full_queue = 0;
  for (const trace::gpu::Launch& launch : launches.list) {
    if (!is_in_held_step(launch)) continue;
    ++calls;
    if (launch.met_full_queue) full_queue += launch.time.length();
  }
  const double price =
      trace::kOperatorsInAnApiCall * (process.costs ? process.costs->operator_ns : 0);
  return {std::llround(price * static_cast<double>(calls) / static_cast<double>(count)),
          full_queue / count};
}

}  // namespace tracewick::analysis
