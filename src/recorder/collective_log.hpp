#pragma once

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
  CollectiveLog(ChunkPool& chunks, LossCounters& losses) : chunks_(chunks), losses_(losses) {}

  void define(const tw_group& group);
  void forget(const void* key);
  std::uint64_t issue(const tw_collective& call, std::uint32_t tid);
  void note(std::uint64_t id, format::CollectiveEvent event);

 private:
  /// What a sequence counts in: a group, and for a send or receive its kind, peer and tag.
  using ChannelKey = std::tuple<std::uint32_t, format::CollectiveKind, std::int32_t, std::int32_t>;

  struct Call {
    format::Collective record{};
    Ticks returned = 0;
    Ticks started = 0;
    Ticks ended = 0;
    bool failed = false;
    std::uint32_t running = 0;  ///< A back end may do one call in several pieces.
  };

  struct Channel {
    std::int64_t next_sequence = 0;
    std::uint64_t last_call = 0;
  };

  std::uint32_t add_group(const tw_group& group);
  std::int64_t next_sequence(const format::Collective& record);
  bool make_room(std::size_t units);
  void drop_finished_calls();
  void repeat(const Call& call);
  template <typename Payload>
  void write_definition(const Payload& payload, std::string_view tail);

  ChunkPool& chunks_;
  LossCounters& losses_;
  std::mutex mutex_;
  Lease definitions_;
  Lease calls_lease_;
  std::unordered_map<const void*, std::uint32_t> groups_;
  std::uint32_t last_group_ = 0;
  std::map<ChannelKey, Channel> channels_;
  std::map<std::uint64_t, Call> calls_;  ///< Those that the current chunk holds, by id.
};

}  // namespace tracewick::recorder
