#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>

namespace tracewick::recorder {

/// Decides which GPU activity falls into a pause. Work is judged by the time of its launch, since a
/// device runs behind its host.
class DevicePauses {
 public:
  void note(bool paused, std::int64_t now_ns) {
    if (paused) {
      if (pauses_.size() == kRemembered) pauses_.pop_front();
      pauses_.push_back({now_ns});
    } else if (!pauses_.empty()) {
      pauses_.back().end_ns = now_ns;
    }
  }

  bool drops(bool is_call, std::int64_t start_ns, std::uint64_t link) {
    if (is_call) last_link_ = std::max(last_link_, link);
    for (Pause& pause : pauses_) {
      const bool is_inside = pause.start_ns <= start_ns && start_ns < pause.end_ns;
      if (is_call && is_inside && link != 0) {
        pause.first_link = std::min(pause.first_link, link);
        pause.last_link = std::max(pause.last_link, link);
      }
      const bool knows_launch = !is_call && link != 0 && link <= last_link_;
      if (knows_launch ? pause.first_link <= link && link <= pause.last_link : is_inside)
        return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kRemembered = 32;

  struct Pause {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = std::numeric_limits<std::int64_t>::max();
    std::uint64_t first_link = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t last_link = 0;
  };

  std::deque<Pause> pauses_;
  std::uint64_t last_link_ = 0;
};

}  // namespace tracewick::recorder
