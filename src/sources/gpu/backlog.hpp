#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "recorder/stalls.hpp"

namespace tracewick::gpu {

/// GPU work whose records came without an end time. The vendor never sends them again, so only
/// later records can show that the work has ended. Times are those of `CLOCK_MONOTONIC`.
class Backlog {
 public:
  void note_call(const tw_activity& call) {
    launches_[call.link % launches_.size()] = {call.link, call.start_ns, call.tid};
  }
  void note_finished(const tw_activity& work, bool is_kernel);
  /// The host has waited for all of a stream's work, or with no stream for all of a device's.
  void note_wait(const tw_activity& wait);

  /// `work.start_ns` is 0 if unknown. The work joins the backlog at the next `admit`.
  void add(const tw_activity& work) { fresh_.push_back(work); }
  /// Queues the added work. Returns how many items were left out because later work on their stream
  /// has ended.
  std::uint64_t admit(std::int64_t now_ns);

  /// Removes the work that is known to have ended, or `all` of it. Returns the items that were
  /// running, with estimated ends; nothing if there was no change.
  std::optional<std::vector<tw_activity>> take_ended(bool all = false);
  /// Sorted by launch time.
  [[nodiscard]] std::vector<tw_unfinished> list() const;

 private:
  /// Several times as many launches as a device can queue.
  static constexpr std::size_t kRememberedCalls = 8192;
  using Key = std::pair<std::uint32_t, std::uint32_t>;

  struct Launch {
    std::uint64_t link = 0;
    std::int64_t start_ns = 0;
    std::uint32_t tid = 0;
  };

  /// Later work or a finished wait, which proves that the queue had drained.
  struct Evidence {
    std::int64_t time_ns = 0;
    std::uint64_t link = 0;
  };

  struct Stream {
    std::int64_t last_end_ns = 0;
    std::uint64_t last_link = 0;
    std::vector<tw_unfinished> queue;
    std::int64_t seen_ns = 0;        ///< When the queue was last known to stand still.
    std::uint64_t kernels_seen = 0;  ///< The kernels finished by then, on any stream.
    std::optional<Evidence> evidence;

    [[nodiscard]] bool is_running() const { return !queue.empty() && queue[0].work.start_ns != 0; }
    void offer(Evidence found);
  };

  [[nodiscard]] const Launch* launch_of(std::uint64_t link) const;
  [[nodiscard]] bool has_running(std::uint32_t device) const;
  [[nodiscard]] std::int64_t end_of(const Stream& stream) const;

  std::vector<Launch> launches_{kRememberedCalls};
  std::map<Key, Stream> streams_;
  std::vector<tw_activity> fresh_;
  std::uint64_t kernels_ = 0;
};

}  // namespace tracewick::gpu
