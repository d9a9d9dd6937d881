#include "analysis/peak_memory.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tracewick::analysis {

void PeakMemory::add(const trace::Part& part, const trace::Process& process,
                     const HostSweep& host) {
  for (const auto& [id, peak] : host.peaks) {
    const std::string& name = part.names[id].text;
    const bool relative = name.starts_with("memory growth (");
    if (!name.ends_with(')') || (!relative && !name.starts_with("memory allocated ("))) continue;
    const std::size_t device = name.find('(') + 1;
    peaks_.add(process.pid, process.rank, name.substr(device, name.size() - device - 1),
               std::max(0LL, std::llround(peak.counter_value())), peak.start, relative);
  }
}

void PeakMemory::merge(PeakMemory&& other) {
  PeakMemory rest = std::move(other);
  peaks_.take_rows(rest.peaks_);
}

}  // namespace tracewick::analysis
