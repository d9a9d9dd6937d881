#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "sources/cuda/buffer_pool.hpp"
#include "sources/cuda/decoder.hpp"

namespace tracewick::cuda {

/// Notices a device that stands still. CUPTI withholds a buffer for one unfinished record, also in
/// a healthy job, and forcing it out loses those records' times. But the buffers are our memory,
/// so this looks at copies of them. That also names the work soon enough for a job that is killed.
class StallWatch {
 public:
  StallWatch(const Cupti& cupti, BufferPool& pool, Decoder& decoder, gpu::Sink& sink)
      : cupti_(cupti), pool_(pool), decoder_(decoder), sink_(sink) {}

  /// Call it after each flush is decoded. True if it is time to force the records out.
  bool look();
  /// What CUPTI holds now has been asked for by force, or is left from an earlier capture.
  void ignore_loans();

 private:
  using Clock = std::chrono::steady_clock;

  /// It stays the same while no kernel is launched or ends.
  struct Progress {
    uint64_t kernels = 0;
    uint64_t finished_kernels = 0;
    uint64_t oldest_unfinished = 0;  ///< Its correlation id, plus one.
    bool shows_records = false;
    bool operator==(const Progress&) const = default;
  };

  std::vector<uint64_t> loans();
  std::span<uint8_t> copy_of(uint64_t loan);
  Progress progress_in(std::span<const uint64_t> withheld);
  void preview(std::span<const uint64_t> withheld);
  void restart();

  const Cupti& cupti_;
  BufferPool& pool_;
  Decoder& decoder_;
  gpu::Sink& sink_;
  std::vector<uint64_t> copy_;
  uint64_t last_ignored_ = 0;
  uint64_t oldest_loan_ = 0;
  uint64_t delivered_kernels_ = 0;
  Progress progress_;
  Clock::time_point since_;
  bool is_previewed_ = false;
};

}  // namespace tracewick::cuda
