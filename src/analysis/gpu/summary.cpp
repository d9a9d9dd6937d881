#include "analysis/gpu/summary.hpp"

#include <deque>
#include <utility>

#include "trace/parallel.hpp"

namespace tracewick::analysis::gpu {

void Summary::add(const trace::Part& part, const trace::Process& process, unsigned threads,
                  CallTimes& calls) {
  DeviceWork work = read_device_work(part, process);
  if (work.streams.empty()) return;
  const Launches launches = find_launches(part, process, work);
  const StepWindows steps(process, work);
  const Timeline timeline{part, process, work, launches, steps};

  HostQuestions questions;
  std::deque<DeviceIdle> idle;
  for (const Device& device : work.devices) idle.emplace_back(timeline, device, questions);
  const auto explain_gaps = [&] {
    CriticalPath path(timeline, questions);  // Not const: the answers complete it.
    questions.answer(timeline);
    for (const DeviceIdle& device : idle) idle_.add(part.names, process, device);
    paths_.add(timeline, path);
  };
  const auto add_up_work = [&] {
    for (std::size_t at = 0; at < idle.size(); ++at) {
      devices_.add(timeline, work.devices[at], idle[at].causes());
    }
    kernels_.add(part, work);
    attribution_.add(timeline, calls);
  };
  trace::side_by_side(threads, explain_gaps, add_up_work);
}

void Summary::merge(Summary&& other) {
  Summary rest = std::move(other);
  devices_.merge(std::move(rest.devices_));
  idle_.merge(rest.idle_);
  paths_.merge(std::move(rest.paths_));
  kernels_.merge(rest.kernels_);
  attribution_.merge(rest.attribution_);
}

void Summary::append_to(Tables& tables) const {
  devices_.append_to(tables);
  idle_.append_to(tables);
  paths_.append_to(tables);
  kernels_.append_to(tables);
  attribution_.append_to(tables);
}

}  // namespace tracewick::analysis::gpu
