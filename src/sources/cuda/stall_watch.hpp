#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sources/cuda/abi.hpp"
#include "sources/cuda/buffer_pool.hpp"
#include "sources/gpu/sink.hpp"

namespace tracewick::cuda {

/// Detects a stalled device. CUPTI withholds a buffer that has an unfinished record, even in a
/// healthy job, and forcing it out loses such records' times. But each flush completes finished
/// records in place, in our memory. So this counts them, and sees a stall if the count stays the
/// same.
class StallWatch {
 public:
  StallWatch(const Cupti& cupti, BufferPool& pool, gpu::Sink& sink)
      : cupti_(cupti), pool_(pool), sink_(sink) {}

  /// Call it after each flush is decoded. True if it is time to force the records out.
  bool look();
  /// Ignores the buffers that CUPTI holds now: they were forced out, or are from an earlier
  /// capture.
  void ignore_loans();

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<uint64_t> loans();
  /// A copy of the buffer, without the zeros after its last record.
  std::span<uint8_t> copy_of(uint64_t loan);
  /// Counts the records before the buffer's first unfinished one. Nothing if all are finished.
  std::optional<uint64_t> finished_in(uint64_t loan);

  const Cupti& cupti_;
  BufferPool& pool_;
  gpu::Sink& sink_;
  std::vector<uint64_t> copy_;
  uint64_t last_ignored_ = 0;
  uint64_t oldest_loan_ = 0;
  uint64_t delivered_kernels_ = 0;
  std::optional<uint64_t> finished_records_;
  Clock::time_point since_;
};

}  // namespace tracewick::cuda
