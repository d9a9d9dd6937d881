#include "sources/cpython/device_memory.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "recorder/api.h"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

struct DeviceMemory {
  std::atomic<PyObject*> statistics = nullptr;  ///< Never released: another thread may be in it.
  std::atomic<int> devices = 0;
  std::atomic<std::uint32_t> epoch = 0;  ///< A forked child has another, and must not ask.
  std::atomic<std::int64_t> last_second = 0;
} device_memory;

std::int64_t allocated_on(int device) {
  Reference value = run_python(PyObject_CallFunction, device_memory.statistics.load(), "i", device);
  for (const char* const key : {"allocated_bytes", "all", "current"})
    value = value ? item(value.get(), key) : nullptr;
  const std::int64_t bytes = value ? PyLong_AsLongLong(value.get()) : 0;
  PyErr_Clear();
  return bytes;
}

}  // namespace

void set_device_memory(PyObject* statistics, int devices) {
  device_memory.statistics = Py_NewRef(statistics);
  device_memory.epoch = tw_epoch();
  device_memory.devices = devices;
}

void sample_device_memory() noexcept {
  if (device_memory.devices == 0 || device_memory.epoch != tw_epoch()) return;
  const std::int64_t second =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  if (device_memory.last_second.exchange(second) == second) return;
  std::int64_t fullest = 0;
  for (int device = 0; device < device_memory.devices; ++device)
    fullest = std::max(fullest, allocated_on(device));
  tw_note_allocated(fullest);
}

}  // namespace tracewick::cpython
