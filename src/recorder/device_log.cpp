// The part of `Recording` that stores GPU activity.

#include <algorithm>
#include <set>

#include "format/device_records.hpp"
#include "recorder/recording.hpp"

namespace tracewick::recorder {

void Recording::note_pause(bool paused) {
  const std::scoped_lock lock(device_mutex_);
  device_pauses_.note(paused, read_clock(CLOCK_MONOTONIC).count());
}

namespace {

bool is_api_call(const tw_activity& one) {
  return one.name->category == format::Category::kRuntimeCall ||
         one.name->category == format::Category::kDriverCall;
}

}  // namespace

void Recording::add_activities(std::span<const tw_activity> activities) {
  using format::Category;
  sample_clocks_if_due(read_ticks());
  if (settings_.budget > 0)
    governor_->spend_on_devices(std::ranges::count_if(activities, is_api_call));
  const std::scoped_lock lock(device_mutex_);
  const auto write = [this]<typename Payload>(const Payload& payload) {
    constexpr std::size_t kUnits = format::units_for<Payload>();
    if (device_.room() < kUnits) chunks_.renew(device_, format::Stream::kDevice, kUnits);
    if (device_.room() < kUnits) return losses_.of("no_space").add();
    device_.cursor = format::write_typed(device_.cursor, payload);
    ++device_.events;
  };
  using format::DeviceTimes;
  std::vector<TimeRange> work;
  work.reserve(activities.size());
  std::vector<History::DeviceStretch> times;
  for (const tw_activity& given : activities) {
    const Category category = given.name->category;
    if (device_pauses_.drops(is_api_call(given), given.start_ns, given.link)) continue;
    const format::DeviceRecord activity{given.start_ns, given.end_ns, given.link,
                                        id_of(*given.name)};
    const TimeRange time{std::chrono::nanoseconds(given.start_ns),
                         std::chrono::nanoseconds(std::max(given.start_ns, given.end_ns))};
    const trace::Role role = meaning_of(*given.name).role;
    if (!is_api_call(given) && category != Category::kDeviceSync) work.push_back(time);
    if (role == trace::Role::kCommunication)
      times.push_back({time, &DeviceTimes::communication_ns});
    if (waits_for_gpu(role) && given.tid != 0) {
      const bool is_in_python = trace::spellings::is_explicit_gpu_wait(given.name->text);
      times.push_back(
          {time,
           is_in_python ? &DeviceTimes::wait_in_python_ns : &DeviceTimes::wait_in_operators_ns,
           given.tid});
    }
    if (is_api_call(given)) {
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
  for (const TimeRange busy : busy_devices_.add(work))
    times.push_back({busy, &DeviceTimes::busy_ns});
  history_.add_device_times(times);
}

void Recording::note_stall(std::span<const tw_unfinished> work, std::int64_t seen_ns) {
  // The list is short, since a job may stall in every step and the steps share this ring. The work
  // at the front of each stream matters most.
  constexpr std::size_t kMostListed = 16;
  sample_clocks_if_due(read_ticks());
  format::DeviceStall stall{seen_ns, seen_ns};
  std::string listed;
  std::set<std::pair<std::uint32_t, std::uint32_t>> streams;
  for (const auto& [one, launched_ns] : work) {
    const bool is_first = streams.emplace(one.device, one.stream).second;
    if (!is_first && meaning_of(*one.name).role != trace::Role::kCommunication) continue;
    if (listed.size() == kMostListed * sizeof(format::StalledWork)) {
      stall.listed_until_ns = launched_ns;
      break;
    }
    listed += format::bytes_of(format::StalledWork{
        launched_ns, one.start_ns, one.link, id_of(*one.name), one.device, one.stream, one.tid});
  }
  add_milestone(stall, listed);
}

}  // namespace tracewick::recorder
