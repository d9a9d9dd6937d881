#include "writers/addresses.hpp"

#include <limits>
#include <map>

namespace tracewick::writers {

std::int64_t IdPool::take(std::int64_t preferred) {
  const bool fits = preferred >= 0 && preferred <= std::numeric_limits<std::int32_t>::max();
  return fits && taken_.insert(preferred).second ? preferred : take_spare();
}

std::int64_t IdPool::take_spare() {
  while (!taken_.insert(next_spare_).second) ++next_spare_;
  return next_spare_;
}

std::vector<Addresses> assign_addresses(std::span<const Excerpt> excerpts) {
  IdPool pids;
  std::vector<Addresses> all;
  for (const Excerpt& excerpt : excerpts) {
    // Perfetto keeps pid 0 for the kernel's idle task.
    all.push_back({excerpt.process.pid == 0 ? pids.take_spare() : pids.take(excerpt.process.pid)});
  }
  for (std::size_t at = 0; at < excerpts.size(); ++at) {
    Addresses& addresses = all[at];
    std::map<std::int64_t, std::int64_t> device_pids;
    for (const trace::Track& track : excerpts[at].process.tracks) {
      std::int64_t pid = addresses.pid;
      if (track.kind == trace::TrackKind::kStream) {
        const auto [device, added] = device_pids.try_emplace(track.device);
        if (added) device->second = pids.take(track.device);
        pid = device->second;
      }
      // In JSON, Perfetto reads tid 0 as the pid, and would join ROCm's stream 0 with stream `pid`.
      IdPool& tids = addresses.tids[pid];
      const bool has_twin = (track.tid == 0 || track.tid == pid) && tids.is_taken(pid - track.tid);
      addresses.tracks.push_back({pid, has_twin ? tids.take_spare() : tids.take(track.tid)});
    }
  }
  return all;
}

}  // namespace tracewick::writers
