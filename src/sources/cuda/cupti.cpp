#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sources/cuda/abi.hpp"
#include "sources/cuda/buffer_pool.hpp"
#include "sources/cuda/call_log.hpp"
#include "sources/cuda/cuda.hpp"
#include "sources/cuda/decoder.hpp"
#include "sources/cuda/raw_buffers.hpp"
#include "sources/cuda/stall_watch.hpp"

namespace tracewick::cuda {
namespace {

using gpu::check;
using gpu::Unavailable;

constexpr std::array kKindsOfWork = {Kind::kKernel, Kind::kCopy, Kind::kMemset, Kind::kPeerCopy};
/// Enabled only if `CallLog` cannot subscribe to the callbacks.
constexpr std::array kKindsOfCalls = {Kind::kRuntimeCall, Kind::kDriverCall, Kind::kSync};

// CUPTI's version is a plain count up to CUDA 12.9, and has the form 130001 from 13 on.
constexpr uint32_t kCuda12 = 18;
constexpr uint32_t kFirstThatMayBeRefused = 27;
constexpr uint32_t kCuda13 = 130000;
constexpr uint32_t kCuda14 = 140000;

Driver working_driver() {
  Driver driver;
  int version = 0;
  // The toolkit's stub of the driver loads, but fails every call.
  if (const int status = driver.cuDriverGetVersion(&version); status != kSuccess) {
    throw Unavailable("gpu_no_driver", "libcuda.so.1 gave error " + std::to_string(status));
  }
  return driver;
}

/// After a stop, torch.profiler must find nothing changed in CUPTI that it does not set itself. So
/// this registers no timestamp callback, which could never be removed.
class CuptiBackend final : public gpu::Backend {
 public:
  static inline std::atomic<CuptiBackend*> instance = nullptr;

  explicit CuptiBackend(const std::string& path) : cupti_{{path, "gpu_no_library"}} {
    check(cupti_.cuptiGetVersion(&version_), "cuptiGetVersion");
    if (version_ < kCuda12 || version_ >= kCuda14) {
      throw Unavailable("gpu_unknown_version", description() + " is not of CUDA 12 or 13");
    }
    require_no_other_subscriber();
  }

  [[nodiscard]] std::string description() const override {
    const std::string version = version_ < kCuda13 ? "API " + std::to_string(version_)
                                                   : std::to_string(version_ / 10000) + "." +
                                                         std::to_string(version_ / 100 % 100);
    return "CUPTI " + version + " (" + cupti_.library.path() + ")";
  }

  void enable() override {
    watch_.ignore_loans();
    is_switched_on_ = true;
    check(cupti_.cuptiGetThreadIdType(&thread_ids_before_), "cuptiGetThreadIdType");
    check(cupti_.cuptiSetThreadIdType(kSystemThreadIds), "cuptiSetThreadIdType");
    has_callbacks_ = call_log_.subscribe();
    records_calls_ = !has_callbacks_;
    try {
      check(cupti_.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer),
            "cuptiActivityRegisterCallbacks");
      enable_all(kKindsOfWork);
      if (!has_callbacks_) enable_all(kKindsOfCalls);
    } catch (const Unavailable&) {
      disable();
      cupti_.cuptiSetThreadIdType(thread_ids_before_);
      throw;
    }
    if (has_callbacks_) return;
    mute_noise();
    set_records_of_queries(false);
  }

  /// A graph that was captured with call records on gives no kernel records once they have been
  /// off, as they are after each torch.profiler. One captured with them off is unaffected.
  void record_calls(bool on) override {
    if (has_callbacks_) return;
    records_calls_ = on && is_switched_on_;
    switch_all(std::array{Kind::kRuntimeCall, Kind::kDriverCall}, records_calls_);
    if (records_calls_) mute_noise();
  }

  /// Work goes on first and off last, so that no call is recorded without its work.
  void switch_capture(bool on) override {
    claim_thread(0);
    is_switched_on_ = on;
    if (on) switch_all(kKindsOfWork, true);
    has_callbacks_ ? call_log_.switch_calls(on) : record_calls(on);
    if (!has_callbacks_) switch_all(std::array{Kind::kSync}, on);
    if (!on) switch_all(kKindsOfWork, false);
  }

  void flush() override {
    claim_thread(0);
    decode_calls();
    syncs_before_flush_ = syncs_.size();
    // Not forced: a kernel still running would come back without its end, and never again. It
    // blocks while the job is in a call that holds the driver's lock, such as a launch into a full
    // queue.
    cupti_.cuptiActivityFlushAll(0);
    count_dropped();
  }

  void look_for_stall() override {
    if (!watch_.look()) return;
    watch_.ignore_loans();
    sink.take_by_force([this] {
      cupti_.cuptiActivityFlushAll(kForcedFlush);
      decode_all();
    });
  }

  void decode() override {
    decode_calls();
    // Bounded, so that a busy job cannot keep this thread from flushing or stopping.
    size_t count = 0;
    while (count < BufferPool::kMostBuffers && decode_one()) ++count;
    decode_syncs();
    if (count == BufferPool::kMostBuffers) bell.ring();
  }

  void wait_for_devices() override {
    claim_thread(1);
    int count = 0;
    driver_.cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      int device = 0;
      unsigned flags = 0;
      int active = 0;
      void* context = nullptr;
      // Retaining the context of an unused device would create it.
      if (driver_.cuDeviceGet(&device, ordinal) != kSuccess ||
          driver_.cuDevicePrimaryCtxGetState(device, &flags, &active) != kSuccess || active == 0 ||
          driver_.cuDevicePrimaryCtxRetain(&context, device) != kSuccess) {
        continue;
      }
      if (driver_.cuCtxSetCurrent(context) == kSuccess) driver_.cuCtxSynchronize();
      driver_.cuCtxSetCurrent(nullptr);
      driver_.cuDevicePrimaryCtxRelease_v2(device);
    }
  }

  void finish() override {
    claim_thread(0);
    // Another profiler can take over the buffers silently. To detect that, make a call and see
    // whether its record comes back.
    decoder_.own_calls = 0;
    int unused = 0;
    const bool probed = records_calls_ && driver_.cuDeviceGetCount(&unused) == kSuccess;
    disable();
    decode_calls();
    syncs_before_flush_ = syncs_.size();
    // Forced, because one unfinished record would withhold its whole buffer.
    cupti_.cuptiActivityFlushAll(kForcedFlush);
    const bool dropped = count_dropped();
    decode_all();
    decode_syncs();
    cupti_.cuptiSetThreadIdType(thread_ids_before_);
    if (!has_callbacks_) set_records_of_queries(true);
    if (probed && !dropped && decoder_.own_calls == 0) tw_count_loss("gpu_displaced", 1);
  }

 protected:
  uint64_t now() override {
    // Larger than the skew between two cores' counters, and tiny beside the nanoseconds since 1970.
    constexpr uint64_t kSlack = uint64_t{1} << 20U;
    uint64_t time = 0;
    const uint64_t before = gpu::read_cpu_counter();
    if (cupti_.cuptiGetTimestamp(&time) != kSuccess) return 0;
    // torch.profiler leaves the CPU's counter as the clock. The sink samples that by itself.
    const bool is_counter = time + kSlack >= before && time <= gpu::read_cpu_counter() + kSlack;
    return is_counter ? 0 : time;
  }

 private:
  void require_no_other_subscriber() const {
    void* subscription = nullptr;
    const int status = cupti_.cuptiSubscribe(
        &subscription, [](void*, uint32_t, uint32_t, const void*) {}, nullptr);
    if (status == kOtherSubscriber) {
      throw Unavailable("gpu_other_profiler",
                        "CUPTI serves another tool, such as Nsight or torch.profiler");
    }
    check(status, "cuptiSubscribe");
    cupti_.cuptiUnsubscribe(subscription);
  }

  [[nodiscard]] std::vector<uint32_t> noise_in(Domain domain) const {
    std::vector<uint32_t> functions;
    for (uint32_t function = 1; function < Decoder::kMostFunctions; ++function) {
      if (gpu::is_noise(decoder_.name_of(domain, function))) functions.push_back(function);
    }
    return functions;
  }

  void mute_noise() {
    if (!cupti_.cuptiActivityEnableRuntimeApi || !cupti_.cuptiActivityEnableDriverApi) return;
    if (!noise_) noise_ = {noise_in(Domain::kRuntime), noise_in(Domain::kDriver)};
    for (const uint32_t function : noise_->first) cupti_.cuptiActivityEnableRuntimeApi(function, 0);
    for (const uint32_t function : noise_->second) cupti_.cuptiActivityEnableDriverApi(function, 0);
  }

  /// Switches the records of queries that find their event or stream unfinished. On by default.
  void set_records_of_queries(bool on) const {
    if (cupti_.cuptiActivityEnableAllSyncRecords)
      cupti_.cuptiActivityEnableAllSyncRecords(on ? 1 : 0);
  }

  void enable_all(std::span<const Kind> kinds) const {
    for (const Kind kind : kinds) check(cupti_.cuptiActivityEnable(kind), "cuptiActivityEnable");
  }

  void switch_all(std::span<const Kind> kinds, bool on) const {
    for (const Kind kind : kinds)
      on ? cupti_.cuptiActivityEnable(kind) : cupti_.cuptiActivityDisable(kind);
  }

  void disable() {
    switch_all(kKindsOfWork, false);
    has_callbacks_ ? call_log_.unsubscribe() : switch_all(kKindsOfCalls, false);
  }

  void claim_thread(size_t slot) {
    const auto tid = static_cast<uint32_t>(syscall(SYS_gettid));
    if (decoder_.own_threads[slot].exchange(tid) == tid) return;
    CallLog::ignore_this_thread();
    // Otherwise a call from this thread could spoil a graph that the job is capturing.
    int mode = kRelaxedCaptureMode;
    driver_.cuThreadExchangeStreamCaptureMode(&mode);
  }

  /// Calls are decoded before the work that they launched. Waits are held until a flush has
  /// delivered that work.
  void decode_calls() {
    CallLog::Records& records = call_log_.take();
    raw_buffers_.save({reinterpret_cast<uint8_t*>(records.calls.data()),
                       records.calls.size() * sizeof(CallRecord)},
                      version_);
    decoder_.add_calls(records.calls, sink);
    syncs_.insert(syncs_.end(), records.syncs.begin(), records.syncs.end());
    dropped_ += records.dropped;
  }

  void decode_syncs() {
    const auto due = std::span(syncs_).first(std::exchange(syncs_before_flush_, 0));
    decoder_.add_syncs(due, sink);
    syncs_.erase(syncs_.begin(), syncs_.begin() + std::ssize(due));
  }

  bool decode_one() {
    const std::optional records = pool_.next_filled();
    if (!records) return false;
    gpu::contained([&] {
      raw_buffers_.save(*records, version_);
      if (!decoder_.decode(*records, sink)) tw_count_loss("gpu_buffers_cut_short", 1);
    });
    pool_.recycle(*records);
    return true;
  }

  void decode_all() {
    while (decode_one()) {
    }
  }

  /// Counts dropped records as a loss, and says whether there were any.
  bool count_dropped() {
    size_t by_cupti = 0;
    cupti_.cuptiActivityGetNumDroppedRecords(nullptr, 0, &by_cupti);
    const uint64_t all = by_cupti + dropped_.exchange(0);
    if (all != 0) tw_count_loss("gpu_dropped", all);
    return all != 0;
  }

  BufferPool::Bytes find_buffer() {
    const BufferPool::Bytes buffer = pool_.lend();
    if (!buffer.empty() || version_ >= kFirstThatMayBeRefused) return buffer;
    // An older CUPTI can crash if it gets no buffer, so drop the oldest records to make room.
    if (const std::optional records = pool_.next_filled()) {
      dropped_ += decoder_.count(*records);
      pool_.recycle(*records);
    }
    const BufferPool::Bytes freed = pool_.lend();
    return freed.empty() ? pool_.lend_spare() : freed;
  }

  static void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
    BufferPool::Bytes lent;
    gpu::contained([&] { lent = instance.load()->find_buffer(); });
    *buffer = lent.data();
    *size = lent.size();
    *most_records = 0;
  }

  static void take_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                          size_t used) {
    gpu::contained([&] {
      CuptiBackend& self = *instance;
      if (self.pool_.take_back({buffer, used})) self.bell.ring();
    });
  }

  // In this order: without a driver, some releases of CUPTI crash in any call.
  const Driver driver_ = working_driver();
  const Cupti cupti_;
  uint32_t version_ = 0;
  int thread_ids_before_ = 0;
  std::atomic<bool> has_callbacks_ = false;
  std::atomic<bool> is_switched_on_ = true;
  std::atomic<bool> records_calls_ = false;  ///< Through the activity API.
  /// The functions of the run time and of the driver that are not recorded.
  std::optional<std::pair<std::vector<uint32_t>, std::vector<uint32_t>>> noise_;
  BufferPool pool_;
  Decoder decoder_{cupti_};
  CallLog call_log_{cupti_, decoder_};
  std::vector<SyncRecord> syncs_;
  size_t syncs_before_flush_ = 0;
  StallWatch watch_{cupti_, pool_, sink};
  RawBuffers raw_buffers_{cupti_, decoder_};
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace

void require_driver() { working_driver(); }

gpu::Backend& cupti_backend(const std::string& path) {
  if (CuptiBackend::instance == nullptr) CuptiBackend::instance = new CuptiBackend(path);
  return *CuptiBackend::instance;
}

}  // namespace tracewick::cuda
