#include "analysis/gpu/device_figures.hpp"

#include <utility>

#include "analysis/gpu/busy_time.hpp"
#include "analysis/gpu/queues.hpp"

namespace tracewick::analysis::gpu {
namespace {

void add_shared_columns(Table& table) {
  table.columns.insert(
      table.columns.end(),
      {"start_ns", "span_ns", "kernels", "busy_ns", "idle_ns", "compute_ns", "comm_ns",
       "exposed_comm_ns", "copy_ns", "exposed_copy_ns", "missing_launches", "launch_delay_p50_ns",
       "launch_delay_p95_ns", "queue_depth_p50", "queue_depth_max"});
  for (const std::string_view cause : kIdleCauses) {
    table.columns.push_back("idle_" + std::string(cause) + "_ns");
  }
}

template <typename... Key>
void add_row(Table& table, Interval span, const BusyTime& busy, const IdleTime& idle,
             const Queueing& queue, const Key&... key) {
  std::apply(
      [&](auto... causes) {
        table.add(key..., span.start, span.length(), busy.kernels, busy.busy,
                  span.length() - busy.busy, busy.compute, busy.communication,
                  busy.exposed_communication(), busy.copy, busy.exposed_copy(),
                  queue.missing_launches, queue.delay.percentile(50), queue.delay.percentile(95),
                  queue.depth.percentile(50), queue.depth.percentile(100), causes...);
      },
      idle);
}

}  // namespace

DeviceFigures::DeviceFigures() {
  add_shared_columns(devices_);
  add_shared_columns(steps_);
}

void DeviceFigures::add(const Timeline& timeline, const Device& device,
                        const ByStep<IdleTime>& idle) {
  const trace::Process& process = timeline.process;
  const ByStep<BusyTime> busy = busy_time(device, timeline.steps);
  const ByStep<Queueing> queue = queueing(timeline, device);
  const Contacts met = contacts(device, timeline.work);
  add_row(devices_, device.span, busy.whole, idle.whole, queue.whole, process.pid, process.rank,
          device.id, met.ties, met.near_ties, met.overlaps);
  for (std::size_t at = 0; at < busy.steps.size(); ++at) {
    const StepWindow& window = timeline.steps.list()[at];
    if (!window.number) continue;
    add_row(steps_, window.time, busy.steps[at], idle.steps[at], queue.steps[at], process.pid,
            process.rank, device.id, window.number, window.warm_up);
  }
}

void DeviceFigures::merge(DeviceFigures&& other) {
  DeviceFigures rest = std::move(other);
  devices_.take_rows(rest.devices_);
  steps_.take_rows(rest.steps_);
}

void DeviceFigures::append_to(Tables& tables) const {
  tables.push_back(devices_);
  tables.push_back(steps_);
}

}  // namespace tracewick::analysis::gpu
