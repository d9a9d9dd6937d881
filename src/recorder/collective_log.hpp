#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "format/collectives.hpp"
#include "recorder/api.h"
#include "recorder/chunk_pool.hpp"
#include "recorder/clock.hpp"

namespace tracewick::recorder {

/// Numbers a process's collectives and writes them. Each chunk opens with the unfinished ones and
/// the last of each channel, so that the newest chunk alone tells what the process waits for.
class CollectiveLog {
 public:
  CollectiveLog(ChunkPool& chunks, LossCounters& losses, History& history)
      : chunks_(chunks), losses_(losses), history_(history) {}

  void define(const tw_group& group);
  void forget(const void* key);
  std::uint64_t issue(tw_collective& call, std::uint32_t tid);
  void note(std::uint64_t id, format::CollectiveEvent event);

  /// Whether a collective may have run on the host after `time`. It takes no lock.
  [[nodiscard]] bool ran_after(Ticks time) const {
    return running_until_.load(std::memory_order_relaxed) > time;
  }
  /// Takes a gap in a thread's events, from `start` until now (`end`). Records and returns how long
  /// the thread was blocked on collectives. As in the report, the gap counts only if the thread
  /// `is_in_wait`, or if it resumed just when the collectives ended.
  Ticks note_gap(std::uint32_t tid, Ticks start, Ticks end, bool is_in_wait);

 private:
  /// Each channel has its own sequence numbers. It is a group, and for a send or receive also the
  /// kind, peer and tag.
  using ChannelKey = std::tuple<std::uint32_t, format::CollectiveKind, std::int32_t, std::int32_t>;

  struct Call {
    format::Collective record{};
    Ticks returned = 0;
    Ticks started = 0;
    Ticks ended = 0;
    Ticks queued = 0;  ///< When it became pending, unless it was abandoned.
    Ticks completed = 0;
    bool failed = false;
    format::TrafficTotals* totals = nullptr;  ///< Null once its time has been added.
    std::uint32_t running = 0;                ///< A back end may do one call in several pieces.

    [[nodiscard]] bool is_pending() const { return queued != 0 && completed == 0; }
    [[nodiscard]] bool is_unfinished() const {
      return returned == 0 || running != 0 || failed || is_pending();
    }
  };

  struct Group {
    std::uint32_t id = 0;
    std::array<bool, 2> is_asynchronous{};  ///< For tensors on the host, and on a device.
  };

  struct Channel {
    std::int64_t next_sequence = 0;
    std::uint64_t last_call = 0;
  };

  /// Updates the call, and returns whether the event needs a record. An end becomes a failure if
  /// another piece of the call has failed.
  bool follow(Call& call, format::CollectiveEvent& event, Ticks now);
  void note_start(const Call& call);
  void note_end(Call& call, Ticks now, bool was_running);
  const Group& add_group(const tw_group& group);
  std::int64_t next_sequence(const format::Collective& record);
  bool make_room(std::size_t units);
  void drop_finished_calls();
  void drop_excess_calls();
  void repeat(const Call& call);
  template <typename Payload>
  void write_definition(const Payload& payload, std::string_view tail);

  ChunkPool& chunks_;
  LossCounters& losses_;
  History& history_;
  std::mutex mutex_;
  Lease definitions_;
  Lease calls_lease_;
  std::unordered_map<const void*, Group> groups_;
  std::uint32_t last_group_ = 0;
  std::map<ChannelKey, Channel> channels_;
  std::map<std::uint64_t, Call> calls_;  ///< Those that the current chunk holds, by id.

  // The latest stretch in which collectives ran on the host without a break.
  std::size_t running_calls_ = 0;
  Ticks running_from_ = 0;
  std::atomic<Ticks> running_until_ = 0;  ///< All ones while any runs.
  std::uint32_t running_group_ = 0;
};

}  // namespace tracewick::recorder
