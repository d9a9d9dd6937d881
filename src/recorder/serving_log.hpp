#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "format/serving.hpp"
#include "recorder/chunk_pool.hpp"
#include "recorder/history.hpp"
#include "recorder/loss_counters.hpp"
#include "recorder/sampler.hpp"
#include "recorder/serving.hpp"

namespace tracewick::recorder {

/// Writes requests and engine steps, and finds the thread that serves them.
class ServingLog {
 public:
  ServingLog(ChunkPool& chunks, LossCounters& losses, History& history)
      : chunks_(chunks), losses_(losses), history_(history) {}

  void add(const tw_request& request, std::string_view name, Sampler& sampler);
  void add(const tw_engine_step& step);

 private:
  /// False if there was no room.
  template <typename Payload>
  bool append(Lease& lease, format::Stream stream, const Payload& payload,
              std::string_view tail = {});

  ChunkPool& chunks_;
  LossCounters& losses_;
  History& history_;
  std::mutex mutex_;
  Lease requests_;
  Lease steps_;
  std::uint64_t ended_requests_ = 0;
  std::uint64_t ended_steps_ = 0;
  std::uint32_t last_tid_ = 0;
  std::uint32_t worker_tid_ = 0;
};

}  // namespace tracewick::recorder
