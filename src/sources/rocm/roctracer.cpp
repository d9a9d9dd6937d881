#include <string>
#include <unordered_map>

#include "sources/rocm/hip_backend.hpp"
#include "sources/rocm/rocm.hpp"

namespace tracewick::rocm {
namespace {

using gpu::check;

class RoctracerBackend final : public HipBackend {
 public:
  explicit RoctracerBackend(const std::string& path) : api_{{path, "gpu_no_library"}} {
    if (api_.roctracer_version_major() != tracer::kVersion) {
      throw gpu::Unavailable("gpu_unknown_version", description() + " is not of ROCm 6 or 7");
    }
    // This also initialises HSA, before which roctracer has no clock.
    int devices = 0;
    if (hip_.hipGetDeviceCount(&devices) != 0 || devices == 0) {
      throw gpu::Unavailable("gpu_no_driver", "HIP finds no device");
    }
    api_.roctracer_set_properties(tracer::kCallDomain, nullptr);
    const tracer::Pool pool{.bytes = kPoolBytes, .deliver = deliver, .data = this};
    check(api_.roctracer_open_pool_expl(&pool, &pool_), "roctracer_open_pool_expl");
  }

  [[nodiscard]] std::string description() const override {
    return "roctracer " + std::to_string(api_.roctracer_version_major()) + " (" +
           api_.library.path() + ")";
  }

  void enable() override {
    try {
      for (const uint32_t domain : {tracer::kCallDomain, tracer::kWorkDomain}) {
        check(api_.roctracer_enable_domain_activity_expl(domain, pool_),
              "roctracer_enable_domain_activity_expl");
      }
    } catch (const gpu::Unavailable&) {
      disable();
      throw;
    }
    mute_noise();
    stops_work_ = false;
    api_.roctracer_enable_domain_callback(tracer::kRoctxDomain, on_roctx, this);
    api_.roctracer_start();
  }

  /// Work is reported only if its domain is still on when it ends, so `flush` disables that later.
  void switch_capture(bool on) override {
    stops_work_ = !on;
    if (!on) return void(api_.roctracer_disable_domain_activity(tracer::kCallDomain));
    for (const uint32_t domain : {tracer::kWorkDomain, tracer::kCallDomain})
      api_.roctracer_enable_domain_activity_expl(domain, pool_);
    mute_noise();
  }

  void flush() override {
    api_.roctracer_flush_activity_expl(pool_);
    if (stops_work_ && sink.has_all_launched_work()) {
      stops_work_ = false;
      api_.roctracer_disable_domain_activity(tracer::kWorkDomain);
    }
  }

  /// The pool stays open: work that is still running will be written to it.
  void finish() override {
    flush_until_quiet();
    disable();
    flush();
  }

 protected:
  uint64_t now() override {
    uint64_t time = 0;
    return api_.roctracer_get_timestamp(&time) == 0 ? time : 0;
  }

 private:
  static constexpr size_t kPoolBytes = size_t{2} << 20U;
  static constexpr uint32_t kFill = 0x1207;

  /// Looks the calls up by name, since asking for the name of a number that HIP lacks can abort.
  void mute_noise() const {
    for (const char* const noise :
         {"hipGetDevice", "hipSetDevice", "hipGetLastError", "hipPeekAtLastError", "hipEventQuery",
          "__hipPushCallConfiguration", "__hipPopCallConfiguration", "hipStreamIsCapturing"}) {
      uint32_t operation = 0;
      if (api_.roctracer_op_code(tracer::kCallDomain, noise, &operation, nullptr) == 0) {
        api_.roctracer_disable_op_activity(tracer::kCallDomain, operation);
      }
    }
  }

  void disable() const {
    api_.roctracer_disable_domain_callback(tracer::kRoctxDomain);
    api_.roctracer_disable_domain_activity(tracer::kCallDomain);
    api_.roctracer_disable_domain_activity(tracer::kWorkDomain);
  }

  static Copy direction_of(uint32_t command) {
    switch (command) {
      case 0x11F3:  // Read a buffer, or a rectangle of one.
      case 0x1201:
        return kDeviceToHost;
      case 0x11F4:  // Write.
      case 0x1202:
        return kHostToDevice;
      case 0x11F5:  // Copy.
      case 0x1203:
        return kDeviceToDevice;
      default:
        return kOther;
    }
  }

  void add_call(const tracer::Record& record, gpu::Sink::Batch& batch) {
    if (is_own(record.thread)) return;
    const auto [known, added] = calls_.try_emplace(uint32_t{record.operation});
    if (added) {
      const char* const name = api_.roctracer_op_string(record.domain, record.operation, 0);
      known->second = gpu::describe_call(TW_RUNTIME_CALL, name == nullptr ? "(unnamed)" : name);
    }
    batch.add_call(known->second, {.link = record.correlation, .tid = record.thread}, record.start,
                   record.end);
  }

  static void add_work(const tracer::Record& record, gpu::Sink::Batch& batch) {
    static tw_name* const memset_name = gpu::intern(TW_MEMSET, "Memset (Device)");
    tw_activity work{.link = record.correlation,
                     .device = record.device,
                     .stream = static_cast<uint32_t>(record.queue)};
    if (record.operation == tracer::kDispatch) {
      batch.add_kernel(record.kernel_name, work, record.start, record.end);
    } else if (record.operation == tracer::kCopy) {  // The others are barriers, which are no work.
      work.name = record.kind == kFill ? memset_name : copy_name(direction_of(record.kind));
      work.bytes = record.bytes;
      batch.add(work, record.start, record.end);
    }
  }

  static void deliver(const char* begin, const char* end, void* data) {
    gpu::contained([&] {
      auto& self = *static_cast<RoctracerBackend*>(data);
      gpu::Sink::Batch batch(self.sink);
      const auto* record = reinterpret_cast<const tracer::Record*>(begin);
      while (record < reinterpret_cast<const tracer::Record*>(end)) {
        if (record->domain == tracer::kCallDomain) self.add_call(*record, batch);
        if (record->domain == tracer::kWorkDomain) add_work(*record, batch);
        if (self.api_.roctracer_next_record(record, &record) != 0) {
          return tw_count_loss("gpu_buffers_cut_short", 1);
        }
      }
    });
  }

  static void on_roctx(uint32_t /*domain*/, uint32_t operation, const void* details, void* data) {
    gpu::contained([&] {
      const auto& roctx = *static_cast<const tracer::RoctxData*>(details);
      static_cast<RoctracerBackend*>(data)->add_roctx(operation, roctx.message, roctx.range);
    });
  }

  const Hip hip_ = load_hip();  // Before roctracer, which looks for it only once.
  const tracer::Api api_;
  void* pool_ = nullptr;
  bool stops_work_ = false;
  std::unordered_map<uint32_t, gpu::Call> calls_;  ///< Guarded by the sink's batch.
};

}  // namespace

gpu::Backend& roctracer_backend(const std::string& path) {
  static auto& backend = *new RoctracerBackend(path);
  return backend;
}

}  // namespace tracewick::rocm
