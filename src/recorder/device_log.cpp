// The part of `Recording` that stores GPU activity.

#include "format/device_records.hpp"
#include "recorder/recording.hpp"

namespace tracewick::recorder {

void Recording::note_pause(bool paused) {
  const std::scoped_lock lock(device_mutex_);
  device_pauses_.note(paused, read_clock(CLOCK_MONOTONIC).count());
}

void Recording::add_activities(std::span<const tw_activity> activities) {
  using format::Category;
  sample_clocks_if_due(read_ticks());
  const std::scoped_lock lock(device_mutex_);
  const auto write = [this]<typename Payload>(const Payload& payload) {
    constexpr std::size_t kUnits = format::units_for<Payload>();
    if (device_.room() < kUnits) chunks_.renew(device_, format::Stream::kDevice, kUnits);
    if (device_.room() < kUnits) return losses_.of("no_space").add();
    device_.cursor = format::write_typed(device_.cursor, payload);
    ++device_.events;
  };
  for (const tw_activity& given : activities) {
    const Category category = given.name->category;
    const bool is_call = category == Category::kRuntimeCall || category == Category::kDriverCall;
    if (device_pauses_.drops(is_call, given.start_ns, given.link)) continue;
    const format::Activity activity{given.start_ns, given.end_ns, given.link, id_of(*given.name)};
    if (is_call) {
      write(format::DeviceCall{activity, given.tid, static_cast<std::uint8_t>(given.failed)});
    } else if (category == Category::kKernel && given.grid[0] != 0) {
      const auto threads = [&](int axis) { return static_cast<std::uint16_t>(given.block[axis]); };
      write(format::Kernel{activity,
                           given.device,
                           given.stream,
                           {{given.grid[0], given.grid[1], given.grid[2]},
                            {threads(0), threads(1), threads(2)},
                            given.registers,
                            static_cast<std::uint32_t>(given.bytes)}});
    } else {
      write(format::DeviceWork{activity, given.device, given.stream, given.bytes});
    }
  }
}

}  // namespace tracewick::recorder
