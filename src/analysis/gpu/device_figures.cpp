#include "analysis/gpu/device_figures.hpp"

#include "analysis/gpu/explanation.hpp"
#include "analysis/gpu/queues.hpp"

namespace tracewick::analysis::gpu {

namespace {

DeviceTimes times_of(Interval span, const DeviceWork& work, const BusyTime& busy,
                     const IdleTime& idle, const Queueing& queue) {
  Nanos length = span.length();
  if (work.unseen_within(span) != 0) {
    length = busy.busy;
    for (std::size_t cause = 0; cause < kIdleCauses.size(); ++cause) length += idle[cause];
  }
  return {.start_ns = span.start,
          .span_ns = length,
          .kernels = busy.kernels,
          .busy_ns = busy.busy,
          .idle_ns = length - busy.busy,
          .compute_ns = busy.compute,
          .comm_ns = busy.communication,
          .exposed_comm_ns = busy.exposed_communication(),
          .copy_ns = busy.copy,
          .exposed_copy_ns = busy.exposed_copy(),
          .missing_launches = queue.missing_launches,
          .launch_delay_p50_ns = queue.delay.percentile(50),
          .launch_delay_p95_ns = queue.delay.percentile(95),
          .queue_depth_p50 = queue.depth.percentile(50),
          .queue_depth_max = queue.depth.percentile(100),
          .idle = idle};
}

}  // namespace

void DeviceFigures::add(const Input& input) {
  if (input.gpu == nullptr) return;
  const Timeline& timeline = input.gpu->timeline;
  for (std::size_t position = 0; position < timeline.work.devices.size(); ++position) {
    const Device& device = timeline.work.devices[position];
    const ByStep<IdleTime>& idle = input.gpu->idle[position].causes();
    const ByStep<BusyTime> busy = busy_time(device, timeline.steps);
    const ByStep<Queueing> queue = queueing(timeline, device);
    devices.push_back({input.owner(), device.id, contacts(device, timeline.work),
                       times_of(device.span, timeline.work, busy.whole, idle.whole, queue.whole)});
    for (std::size_t at = 0; at < busy.steps.size(); ++at) {
      const StepWindow& window = timeline.steps.list()[at];
      if (!window.number) continue;
      steps.push_back({.owner = input.owner(),
                       .device = device.id,
                       .step = *window.number,
                       .warm_up = window.warm_up,
                       .times = times_of(window.time, timeline.work, busy.steps[at], idle.steps[at],
                                         queue.steps[at])});
    }
  }
}

void DeviceFigures::finish(Tables& tables) {
  tables.emplace_back("gpu", std::move(devices));
  tables.emplace_back("gpu_steps", std::move(steps));
}

}  // namespace tracewick::analysis::gpu
