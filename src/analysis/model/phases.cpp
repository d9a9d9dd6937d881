#include "analysis/model/phases.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/causes/loop_states.hpp"
#include "analysis/causes/tally.hpp"
#include "analysis/model/scans.hpp"
#include "analysis/model/throughput.hpp"

namespace tracewick::analysis::model {
namespace {

Nanos sum_of(const PhaseTimes& times) { return std::reduce(times.begin(), times.end()); }

/// Phase times in the steps whose events are held.
struct HeldPhases {
  PhaseTimes steady{};
  PhaseTimes others{};
};

HeldPhases on_host(const Input& input) {
  HeldPhases held;
  for (const trace::Step& step : input.process.steps.list) {
    if (step.events != trace::StepEvents::kGone)
      input.model->phases.add_up(step.host, step.is_steady() ? held.steady : held.others);
  }
  return held;
}

HeldPhases on_gpu(const Input& input) {
  HeldPhases held;
  const trace::Steps& steps = input.process.steps;
  const Scans& scans = *input.model;
  for (std::size_t at = 0; at < scans.launched.size(); ++at) {
    const Nanos time = scans.launches->list[at].time.start;
    const std::optional<std::size_t> position = steps.index_at(time);
    if (!position || steps.list[*position].events == trace::StepEvents::kGone) continue;
    PhaseTimes& sums = steps.list[*position].is_steady() ? held.steady : held.others;
    sums[index_of(scans.phases.at(time))] += scans.launched[at].time;
  }
  return held;
}

}  // namespace

void StepPhases::add(const Input& input) {
  if (input.model == nullptr || input.probes == nullptr || input.process.steps.list.empty()) return;
  Nanos whole = 0;
  std::int64_t steady_steps = 0;
  for (const trace::Stretch& row : input.history.rows) {
    whole += row.duration;
    steady_steps += row.steady_steps;
  }
  const std::int64_t held_steps =
      std::ranges::count_if(input.process.steps.list, [](const trace::Step& step) {
        return step.is_steady() && step.events != trace::StepEvents::kGone;
      });
  const HeldPhases host = on_host(input);
  const HeldPhases gpu = on_gpu(input);
  const bool is_estimated = held_steps < steady_steps;
  const PhaseTimes& sampled = input.model->phases.sampled();
  const PhaseTimes& shares = is_estimated && sum_of(sampled) != 0 ? sampled : host.steady;
  if (sum_of(shares) + sum_of(host.others) == 0) return;
  const Nanos steady =
      is_estimated ? std::min(sampled_span(input), whole - sum_of(host.others)) : sum_of(shares);

  using enum Phase;
  Nanos rest = whole;
  for (const Phase phase :
       {kData, kForward, kBackward, kOptimizer, kEvaluation, kCheckpoint, kOther}) {
    const std::size_t at = index_of(phase);
    const Nanos in_steady = share_of(std::max<Nanos>(0, steady), shares[at], sum_of(shares));
    StepPhaseRow& row = rows.emplace_back(StepPhaseRow{
        .owner = input.owner(),
        .phase = phase,
        .total_ns = phase == kOther ? std::max<Nanos>(0, rest) : in_steady + host.others[at],
        .step_ns = in_steady / std::max<std::int64_t>(1, steady_steps),
        .estimated = is_estimated});
    rest -= row.total_ns;
    // A phase that no held step has may still have used the GPU.
    if (input.gpu == nullptr || (in_steady != 0 && host.steady[at] == 0)) continue;
    const Nanos on_device = share_of(gpu.steady[at], in_steady, host.steady[at]);
    row.gpu_ns = on_device + gpu.others[at];
    row.step_gpu_ns = on_device / std::max<std::int64_t>(1, steady_steps);
  }
  if (auto row = throughput_of(input, steady_steps)) throughput.push_back(std::move(*row));
}

void StepPhases::finish(Tables& tables) {
  tables.emplace_back("step_phases", std::move(rows));
  tables.emplace_back("throughput", std::move(throughput));
}

}  // namespace tracewick::analysis::model
