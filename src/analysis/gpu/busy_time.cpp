#include "analysis/gpu/busy_time.hpp"

namespace tracewick::analysis::gpu {

ByStep<BusyTime> busy_time(const Device& device, const StepWindows& steps) {
  ByStep<BusyTime> result{.steps = std::vector<BusyTime>(steps.list().size())};
  // For each union, the time up to which it has been counted.
  const Nanos start = device.span.start;
  BusyTime reached{0, start, start, start, start, start};
  const auto cover = [&](Nanos BusyTime::* figure, Interval time) {
    time.start = std::max(time.start, reached.*figure);
    if (time.end <= time.start) return;
    reached.*figure = time.end;
    result.whole.*figure += time.length();
    steps.spread(time, [&](std::size_t at, Nanos shared) { result.steps[at].*figure += shared; });
  };
  for (const Work* item : device.work) {
    cover(&BusyTime::busy, item->time);
    if (item->kind == WorkKind::kCopy) {
      cover(&BusyTime::copy, item->time);
      continue;
    }
    cover(&BusyTime::any_kernel, item->time);
    cover(item->kind == WorkKind::kCompute ? &BusyTime::compute : &BusyTime::communication,
          item->time);
    ++result.whole.kernels;
    if (const std::optional<std::size_t> at = steps.issuing(*item)) ++result.steps[*at].kernels;
  }
  return result;
}

Contacts contacts(const Device& device, const DeviceWork& work) {
  Contacts result;
  for (const Stream& stream : work.streams) {
    if (stream.device != device.id) continue;
    const Work* previous = nullptr;
    for (const Work& item : stream.work) {
      if (item.kind == WorkKind::kCopy) continue;
      if (previous != nullptr) {
        const Nanos gap = item.time.start - previous->time.end;
        if (gap < 0) ++result.overlaps;
        if (gap == 0) ++result.ties;
        if (gap == 1) ++result.near_ties;
      }
      previous = &item;
    }
  }
  return result;
}

}  // namespace tracewick::analysis::gpu
