// Records the bytes that tensors hold on each accelerator, as counters. It reads the allocator's
// statistics after each operator. Installed as source, like operators.cpp. Keep it C++17.

#include <ATen/record_function.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <pthread.h>
#include <torch/csrc/api/include/torch/version.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "recorder/api.h"

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 9
#define HAS_DEVICE_ALLOCATOR
#include <c10/core/CachingDeviceAllocator.h>
#endif

namespace {

tw_name* counter_named(const std::string& text) {
  return tw_intern(TW_COUNTER, tracewick::as_text(text), {}, 0);
}

#ifdef HAS_DEVICE_ALLOCATOR

/// The statistics are kept on the host, so reading them does not wait for a device.
class Devices {
 public:
  /// Null if torch has no accelerator with such an allocator.
  static Devices* instance() {
    static Devices* const devices = find();
    return devices;
  }

  void sample() {
    if (is_in_fork_ || !allocator_.initialized()) return;
    const std::size_t count =
        static_cast<unsigned char>(c10::impl::getDeviceGuardImpl(type_)->deviceCount());
    for (std::size_t index = 0; index < std::min(count, last_.size()); ++index) {
      const auto device = static_cast<c10::DeviceIndex>(index);
      const auto bytes = allocator_.getDeviceStats(device).allocated_bytes[0];
      Last& last = last_[index];
      // A new peak may have come and gone inside the operator.
      if (last.peak.exchange(bytes.peak) < bytes.peak && last.current >= 0)
        note(device, bytes.peak);
      if (bytes.current != last.current && bytes.peak != 0) note(device, bytes.current);
    }
  }

  void forget() {
    for (Last& last : last_) last.current = -1;
  }

 private:
  struct Last {
    std::atomic<tw_name*> counter = nullptr;
    std::atomic<std::int64_t> current = -1;
    std::atomic<std::int64_t> peak = 0;
  };

  Devices(c10::DeviceType type, c10::DeviceAllocator& allocator)
      : type_(type), allocator_(allocator) {
    // A child cannot use its parent's devices, and may have inherited an allocator's lock as held.
    pthread_atfork([] { was_in_use_ = instance()->allocator_.initialized(); }, nullptr,
                   [] { is_in_fork_ = is_in_fork_ || was_in_use_; });
  }

  static Devices* find() {
    for (const c10::DeviceType type : {c10::DeviceType::CUDA, c10::DeviceType::XPU}) {
      if (!c10::impl::hasDeviceGuardImpl(type)) continue;
      try {
        auto* const allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(type));
        if (allocator != nullptr) return new Devices(type, *allocator);
      } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): it has no allocator.
      }
    }
    return nullptr;
  }

  void note(c10::DeviceIndex device, std::int64_t bytes) {
    Last& last = last_[static_cast<unsigned char>(device)];
    if (last.counter == nullptr) {
      last.counter = counter_named("memory allocated (" + c10::Device(type_, device).str() + ")");
    }
    last.current = bytes;
    tw_counter(last.counter, static_cast<double>(bytes));
  }

  static inline std::atomic<bool> was_in_use_ = false;
  static inline std::atomic<bool> is_in_fork_ = false;
  c10::DeviceType type_;
  c10::DeviceAllocator& allocator_;
  std::array<Last, 64> last_;
};

std::atomic<bool> devices_failed = false;
std::atomic<at::CallbackHandle> handle = 0;

void after_operator(const at::RecordFunction& /*call*/, at::ObserverContext* /*context*/) {
  try {
    if (!devices_failed) Devices::instance()->sample();
  } catch (const std::exception& error) {
    devices_failed = true;
    tw_source_failed("the memory of devices is not recorded", error.what());
  }
}

bool attach_devices() {
  if (Devices::instance() == nullptr) return false;
  Devices::instance()->forget();
  const auto before = [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> {
    return nullptr;
  };
  handle = at::addGlobalCallback(
      at::RecordFunctionCallback(before, after_operator).scopes({at::RecordScope::FUNCTION}));
  return true;
}

void detach_devices() {
  if (const at::CallbackHandle attached = handle.exchange(0)) at::removeCallback(attached);
}

#else

bool attach_devices() { return false; }
void detach_devices() {}

#endif

}  // namespace

/// Returns 1 if it attached, and 0 if torch has no such allocator.
extern "C" [[gnu::visibility("default")]] int tracewick_attach_devices() {
  return attach_devices() ? 1 : 0;
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() { detach_devices(); }
