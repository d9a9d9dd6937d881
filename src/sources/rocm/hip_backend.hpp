#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "sources/gpu/capture.hpp"
#include "sources/gpu/ranges.hpp"
#include "sources/rocm/abi.hpp"

namespace tracewick::rocm {

/// What both of AMD's tracers need. Each decodes on the thread on which it delivers.
class HipBackend : public gpu::Backend {
 public:
  void wait_for_devices() override {
    own_thread_ = static_cast<uint32_t>(syscall(SYS_gettid));
    const Hip hip = load_hip();
    int count = 0;
    hip.hipGetDeviceCount(&count);
    for (int device = 0; device < count; ++device) {
      unsigned flags = 0;
      int active = 0;
      if (hip.hipDevicePrimaryCtxGetState(device, &flags, &active) == 0 && active != 0 &&
          hip.hipSetDevice(device) == 0) {
        hip.hipDeviceSynchronize();
      }
    }
  }

 protected:
  enum Copy : std::uint8_t { kOther, kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice };

  static Hip load_hip() {
    const std::string loaded = gpu::loaded_library("libamdhip64");
    return {{loaded.empty() ? "libamdhip64.so" : loaded, "gpu_no_driver"}};
  }

  /// Kineto's names, by which analyses know the direction.
  static tw_name* copy_name(unsigned copy) {
    static const std::array kNames = {gpu::intern(TW_COPY, "Memcpy"),
                                      gpu::intern(TW_COPY, "Memcpy HtoH (Host -> Host)"),
                                      gpu::intern(TW_COPY, "Memcpy HtoD (Host -> Device)"),
                                      gpu::intern(TW_COPY, "Memcpy DtoH (Device -> Host)"),
                                      gpu::intern(TW_COPY, "Memcpy DtoD (Device -> Device)")};
    return kNames[copy < kNames.size() ? copy : 0];
  }

  /// AMD has no forced flush, and reports work a little after a wait for it has returned.
  void flush_until_quiet() {
    constexpr int kMostRounds = 50;
    constexpr int kQuietRounds = 3;
    constexpr std::chrono::milliseconds kRoundLength{5};
    for (int round = 0, quiet = 0; round < kMostRounds && quiet < kQuietRounds; ++round) {
      const uint64_t before = sink.records();
      flush();
      std::this_thread::sleep_for(kRoundLength);
      quiet = sink.records() == before ? quiet + 1 : 0;
    }
  }

  [[nodiscard]] bool is_own(uint64_t thread) const { return thread == own_thread_; }

  /// `range` is ROCTX's id, for a start or a stop.
  void add_roctx(unsigned operation, const char* message, uint64_t range) {
    if (operation == kMark) tw_instant(gpu::range_name(message));
    if (operation == kPush) gpu::RangeStack::push(nullptr, gpu::range_name(message));
    if (operation == kPop) gpu::RangeStack::pop(nullptr);
    if (operation != kStart && operation != kStop) return;
    const std::scoped_lock lock(ranges_mutex_);
    if (operation == kStart) {
      if (ranges_.size() >= kMostOpenRanges) ranges_.clear();  // They stay open in the trace.
      ranges_[range] = tw_begin_range(gpu::range_name(message));
    } else if (const auto open = ranges_.extract(range)) {
      tw_end_range(open.mapped());
    }
  }

 private:
  static constexpr size_t kMostOpenRanges = 1U << 16U;

  std::atomic<uint32_t> own_thread_ = 0;
  std::mutex ranges_mutex_;
  std::unordered_map<uint64_t, uint64_t> ranges_;
};

}  // namespace tracewick::rocm
