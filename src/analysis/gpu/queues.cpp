#include "analysis/gpu/queues.hpp"

#include <algorithm>

namespace tracewick::analysis::gpu {

ByStep<Queueing> queueing(const Timeline& timeline, const Device& device) {
  ByStep<Queueing> result{.steps = std::vector<Queueing>(timeline.steps.list().size())};
  for (const Stream& stream : timeline.work.streams) {
    if (stream.device != device.id) continue;
    std::size_t started = 0;
    for (std::size_t at = 0; at < stream.work.size(); ++at) {
      const Work& item = stream.work[at];
      while (started < at && stream.work[started].time.start <= item.issued) ++started;
      const Launch* const launch = timeline.launches.of(item);
      const auto add_to = [&](Queueing& figures) {
        if (launch == nullptr) {
          ++figures.missing_launches;
          return;
        }
        figures.delay.add(std::max<Nanos>(0, item.time.start - launch->time.end));
        figures.depth.add(static_cast<std::int64_t>(at - started + 1));
      };
      add_to(result.whole);
      if (const auto step = timeline.steps.issuing(item)) add_to(result.steps[*step]);
    }
  }
  return result;
}

}  // namespace tracewick::analysis::gpu
