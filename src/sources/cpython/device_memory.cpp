#include "sources/cpython/device_memory.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "recorder/api.h"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::size_t kMostDevices = 64;

struct DeviceMemory {
  std::array<std::atomic<std::int64_t>, kMostDevices> capacities{};
  std::atomic<PyObject*> statistics = nullptr;  ///< Never released: a thread may be calling it.
  std::atomic<int> devices = 0;
  std::atomic<std::uint32_t> epoch = 0;  ///< Differs in a forked child, which must not sample.
  std::atomic<std::int64_t> last_second = 0;
} device_memory;

std::int64_t number_at(PyObject* root, std::initializer_list<const char*> keys) {
  Reference value = share(root);
  for (const char* const key : keys) value = value ? item(value.get(), key) : nullptr;
  const std::int64_t number = value ? PyLong_AsLongLong(value.get()) : 0;
  PyErr_Clear();
  return std::max<std::int64_t>(0, number);
}

tw_gpu_memory memory_of(int device) {
  const Reference all =
      run_python(PyObject_CallFunction, device_memory.statistics.load(), "i", device);
  PyErr_Clear();
  return {.allocated_bytes = number_at(all.get(), {"allocated_bytes", "all", "current"}),
          .reserved_bytes = number_at(all.get(), {"reserved_bytes", "all", "current"}),
          .peak_bytes = number_at(all.get(), {"allocated_bytes", "all", "peak"}),
          .retries = number_at(all.get(), {"num_alloc_retries"}),
          .capacity_bytes = device_memory.capacities[device]};
}

}  // namespace

void set_device_memory(PyObject* statistics, std::span<const std::int64_t> capacities) {
  const std::size_t devices = std::min(capacities.size(), kMostDevices);
  std::ranges::copy(capacities.first(devices), device_memory.capacities.begin());
  device_memory.statistics = Py_NewRef(statistics);
  device_memory.epoch = tw_epoch();
  device_memory.devices = static_cast<int>(devices);
}

void sample_device_memory() noexcept {
  if (device_memory.devices == 0 || device_memory.epoch != tw_epoch()) return;
  const std::int64_t second =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  if (device_memory.last_second.exchange(second) == second) return;
  std::array<tw_gpu_memory, kMostDevices> gpus{};
  const int count = device_memory.devices;
  for (int device = 0; device < count; ++device) gpus[device] = memory_of(device);
  tw_note_gpu_memory(gpus.data(), count);
}

}  // namespace tracewick::cpython
