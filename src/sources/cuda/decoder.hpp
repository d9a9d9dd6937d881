#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "sources/cuda/abi.hpp"
#include "sources/gpu/sink.hpp"

namespace tracewick::cuda {

/// Reads CUPTI's buffers. It names things as Kineto does, so that traces of both compare.
class Decoder {
 public:
  /// More than the number of functions in either API.
  static constexpr uint32_t kMostFunctions = 2048;

  explicit Decoder(const Cupti& cupti) : cupti_(cupti) {}

  /// Empty for an unknown function.
  [[nodiscard]] std::string_view name_of(Domain domain, uint32_t function) const;
  /// False if it stopped at a record that it could not read.
  bool decode(std::span<uint8_t> buffer, gpu::Sink& sink);
  /// For records from `CallLog`. A wait is stored only if work in its context was decoded before.
  void add_calls(std::span<const CallRecord> calls, gpu::Sink& sink);
  void add_syncs(std::span<const SyncRecord> syncs, gpu::Sink& sink);
  /// Unlike `decode`, safe on any thread.
  [[nodiscard]] uint64_t count(std::span<uint8_t> buffer) const;

  /// Calls by our own threads are not the job's.
  std::array<std::atomic<uint32_t>, 2> own_threads{};
  /// How many of our own calls were decoded. Any shows that no other profiler has displaced us.
  uint64_t own_calls = 0;

 private:
  using Batch = gpu::Sink::Batch;

  /// Querying an event or a stream also makes a sync record. Only the matching call record tells a
  /// query from a wait, and either record may come first.
  struct Pairing {
    uint32_t call = 0;  ///< The correlation id of a recorded call.
    std::optional<SyncRecord> sync;
  };

  void add_call(const CallRecord& call, Batch& batch);
  void add_kernel(const KernelRecord& kernel, Batch& batch);
  void add_transfer(const Transfer& transfer, tw_name* name, uint32_t correlation, Batch& batch);
  void match_sync(const SyncRecord& sync, Batch& batch);
  void add_sync(const SyncRecord& sync, Batch& batch);
  tw_name* copy_name(const Transfer& copy);
  tw_name* memset_name(uint16_t memory);
  void note_device(uint32_t context, uint32_t device);

  const Cupti& cupti_;
  std::unordered_map<uint64_t, gpu::Call> calls_;
  std::unordered_map<uint32_t, tw_name*> copy_names_;
  std::unordered_map<uint32_t, tw_name*> memset_names_;
  std::unordered_map<uint32_t, uint32_t> device_of_context_;
  std::optional<uint32_t> last_context_;
  std::array<Pairing, 1024> pairings_{};
};

}  // namespace tracewick::cuda
