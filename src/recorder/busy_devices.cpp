#include "recorder/busy_devices.hpp"

#include <algorithm>
#include <cstddef>

namespace tracewick::recorder {

const std::vector<TimeRange>& BusyDevices::add(std::vector<TimeRange>& work) {
  constexpr std::ptrdiff_t kMostRemembered = 1 << 16;
  added_.clear();
  if (work.empty()) return added_;
  if (!std::ranges::is_sorted(work, {}, &TimeRange::start))
    std::ranges::sort(work, {}, &TimeRange::start);
  const auto first = std::ranges::upper_bound(busy_, work.front().start, {}, &TimeRange::end);
  later_.assign(first, busy_.end());
  busy_.erase(first, busy_.end());

  auto known = later_.begin();
  for (TimeRange rest : work) {
    while (true) {
      if (!busy_.empty()) rest.start = std::max(rest.start, busy_.back().end);
      if (rest.start >= rest.end) break;
      if (known != later_.end() && known->start <= rest.start) {
        busy_.push_back(*known++);
        continue;
      }
      const TimeRange fresh{rest.start,
                            known == later_.end() ? rest.end : std::min(rest.end, known->start)};
      added_.push_back(fresh);
      busy_.push_back(fresh);
    }
  }
  busy_.insert(busy_.end(), known, later_.end());
  if (std::ssize(busy_) > kMostRemembered)
    busy_.erase(busy_.begin(), busy_.end() - (kMostRemembered / 2));
  return added_;
}

}  // namespace tracewick::recorder
