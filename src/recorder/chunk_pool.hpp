#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "format/codec.hpp"
#include "recorder/control.hpp"
#include "recorder/loss_counters.hpp"
#include "recorder/room.hpp"
#include "recorder/totals.hpp"
#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

/// The right to append to one chunk.
struct Lease {
  format::Chunk* chunk = nullptr;
  format::Unit* cursor = nullptr;
  format::Unit* end = nullptr;
  std::uint64_t events = 0;          ///< What is lost when the chunk is overwritten.
  std::uint32_t* listing = nullptr;  ///< Its entry in the header's `OpenChunks`.
  std::chrono::nanoseconds opened{0};

  [[nodiscard]] std::size_t room() const { return end - cursor; }
};

/// Hands out a file's chunks, and reuses the oldest once a stream has reached its limit. First it
/// adds that chunk's events to the totals, or sets it aside if a snapshot wants it.
class ChunkPool {
 public:
  static constexpr std::size_t kMilestoneBytes = std::size_t{16} << 20U;
  static constexpr std::size_t kDefinitionBytes = std::size_t{64} << 20U;

  ChunkPool(TraceFile& file, LossCounters& losses, Totals& totals, std::size_t event_bytes,
            std::size_t snapshot_bytes);

  /// Seals the chunk of `lease` and replaces it by one with room for `units`, or by none.
  void renew(Lease& lease, format::Stream stream, std::size_t units);
  /// Keeps the rest of an ended thread's chunk for the next thread, so that short threads
  /// do not push everything else out of the ring.
  void give_back(Lease& lease);
  /// Saves the chunks of this stretch, also those still to come. When snapshots reach their
  /// limit, the chunks of lowest priority go.
  void keep(TimeRange stretch, double priority);
  /// Holds a stretch's events until `decide` gives their priority. A priority of 0 releases them.
  void hold(TimeRange stretch);
  void decide(double priority);
  /// A chunk for the history, which is never reused, and its index plus one. Null if there is none.
  std::pair<format::Chunk*, std::uint32_t> take_for_history();
  /// From now on the ring of events grows only as far as `room` allows, or without one to its
  /// limit.
  void share(std::optional<Room> room);

 private:
  struct Sealed {
    format::Chunk* chunk = nullptr;
    std::uint64_t events = 0;
    TimeRange time;
    Ticks end = 0;  ///< The end of `time`, in ticks.
    double priority = 0;
    bool was_wanted = false;  ///< A snapshot wanted it, so overwriting it cuts the snapshot.
    bool is_held = false;
  };

  struct SnapshotRequest {
    TimeRange stretch;
    double priority = 0;
    std::size_t chunks_left = 0;
  };

  struct Ring {
    std::size_t limit = 0;
    std::size_t size = 0;
    std::deque<Sealed> sealed;  ///< Oldest first.
  };

  /// GPU activity ages with the events that launched it, under one limit.
  Ring& ring(format::Stream stream) {
    if (stream == format::Stream::kDevice) stream = format::Stream::kEvents;
    return rings_[static_cast<std::size_t>(stream)];
  }
  void replace(Lease& lease, format::Stream stream, std::size_t units);
  void seal(Lease& lease);
  std::uint32_t* list_as_open(const format::Chunk& chunk);
  bool take_room();
  format::Chunk* obtain(format::Stream stream);
  format::Chunk* grow(std::size_t chunks_expected);
  format::Chunk* overwrite_oldest(format::Stream stream);
  format::Chunk* overwrite(const Sealed& victim);
  void apply(SnapshotRequest& request, Sealed& sealed);
  /// Where the file cannot grow, the totals may take `chunk` itself, which then becomes null.
  void add_to_totals(format::Chunk*& chunk, Ticks end);
  void open(format::Chunk& chunk, format::Stream stream);

  TraceFile& file_;
  LossCounters& losses_;
  Totals& totals_;
  std::mutex mutex_;
  std::array<Ring, 11> rings_;
  std::vector<Lease> partly_used_;
  std::unordered_map<const format::Chunk*, std::uint32_t> numbers_;  ///< Indices plus one.
  std::deque<SnapshotRequest> requests_;
  std::map<std::pair<double, std::uint64_t>, Sealed> kept_;  ///< By priority and sequence.
  std::size_t most_kept_;
  std::optional<TimeRange> holding_;
  std::vector<Sealed> held_;      ///< Held chunks that have left the ring.
  std::vector<Sealed> released_;  ///< Held chunks that were not needed. They are reused first.
  std::optional<Room> room_;
  std::uint64_t sequence_ = 0;
  bool can_grow_ = true;
  bool warned_ = false;
};

}  // namespace tracewick::recorder
