#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "format/codec.hpp"
#include "recorder/loss_counters.hpp"
#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

/// The right to append to one chunk.
struct Lease {
  format::Chunk* chunk = nullptr;
  format::Unit* cursor = nullptr;
  format::Unit* end = nullptr;
  std::uint64_t events = 0;          ///< What is lost when the chunk is overwritten.
  std::uint32_t* listing = nullptr;  ///< Its entry in the header's `OpenChunks`.

  [[nodiscard]] std::size_t room() const { return end - cursor; }
};

/// Hands out a file's chunks, and reuses the oldest once a stream has reached its limit.
class ChunkPool {
 public:
  static constexpr std::size_t kMilestoneBytes = std::size_t{16} << 20U;
  static constexpr std::size_t kDefinitionBytes = std::size_t{64} << 20U;

  ChunkPool(TraceFile& file, LossCounters& losses, std::size_t event_bytes);

  /// Seals the chunk of `lease` and replaces it by one with room for `units`, or by none.
  void renew(Lease& lease, format::Stream stream, std::size_t units);
  /// Keeps the rest of an ended thread's chunk for the next thread, so that short threads
  /// do not push everything else out of the ring.
  void give_back(Lease& lease);

 private:
  struct Ring {
    std::size_t limit = 0;
    std::size_t size = 0;
    std::deque<Lease> sealed;  ///< Oldest first.
  };

  /// GPU activity ages with the events that launched it, under one limit.
  Ring& ring(format::Stream stream) {
    if (stream == format::Stream::kDevice) stream = format::Stream::kEvents;
    return rings_[static_cast<std::size_t>(stream)];
  }
  void replace(Lease& lease, format::Stream stream, std::size_t units);
  void seal(Lease& lease);
  std::uint32_t* list_as_open(const format::Chunk& chunk);
  format::Chunk* obtain(format::Stream stream);
  format::Chunk* grow(std::size_t chunks_expected);
  format::Chunk* overwrite_oldest(format::Stream stream);

  TraceFile& file_;
  LossCounters& losses_;
  std::mutex mutex_;
  std::array<Ring, 7> rings_;
  std::vector<Lease> partly_used_;
  std::unordered_map<const format::Chunk*, std::uint32_t> numbers_;  ///< Indices plus one.
  std::uint64_t sequence_ = 0;
  bool can_grow_ = true;
  bool warned_ = false;
};

}  // namespace tracewick::recorder
