#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "sources/cuda/abi.hpp"
#include "sources/cuda/decoder.hpp"

namespace tracewick::cuda {

/// Records API calls through CUPTI's callbacks. They add about half as much to a launch as the
/// activity API, which intercepts every call of the driver, wanted or not. Never destroyed: a
/// callback may still be running after `unsubscribe`.
class CallLog {
 public:
  struct Records {
    std::vector<CallRecord> calls;
    std::vector<SyncRecord> syncs;
    uint64_t dropped = 0;
  };

  CallLog(const Cupti& cupti, const Decoder& decoder);

  /// False if another tool has the one subscription, as torch.profiler does once it has run.
  bool subscribe();
  void unsubscribe();
  /// The calls that begin and end a graph's capture always stay on.
  void switch_calls(bool on) const;
  /// The calls of this thread are not the job's.
  static void ignore_this_thread();

  /// The records since the previous `take`. They are valid until the next.
  Records& take();

 private:
  /// About 80 MB. The collecting thread stalls only while the driver blocks the job too.
  static constexpr size_t kMostCalls = size_t{1} << 21U;

  struct Api {
    uint8_t sync_type = 0;  ///< 0 unless it waits.
    bool has_own_default_stream = false;
  };

  static void on_call(void* self, uint32_t domain, uint32_t function, const void* details);
  void add(const CallRecord& call, const CallDetails& details);
  [[nodiscard]] uint32_t stream_of(Api api, const CallDetails& details) const;

  const Cupti& cupti_;
  const Decoder& decoder_;
  void* subscription_ = nullptr;
  std::vector<std::pair<Domain, uint32_t>> switched_;
  /// The driver's, then the run time's.
  std::array<std::array<Api, Decoder::kMostFunctions>, 2> apis_{};
  std::mutex mutex_;
  Records filling_;
  Records taken_;
};

}  // namespace tracewick::cuda
