// Serves as libcuda.so.1 and as libamdhip64.so. It has two devices, of which the second is in use.

#include "fake.hpp"

extern "C" {
fake::Driver fake_driver;
}

namespace {

constexpr int kDeviceInUse = 1;

int traced(const char* name) {
  if (const auto on_call = fake_driver.on_call.load()) on_call(name);
  return 0;
}

int select_device(int device) {
  if (device != kDeviceInUse) fake::misuse("a context was created on an unused device");
  return 0;
}

int synchronize(const char* name) {
  if (fake::option("capturing") != 0)
    fake::misuse("a wait for the device spoilt a graph's capture");
  const auto now = fake_driver.now.load();
  while (now != nullptr && now() < fake_driver.busy_until) usleep(1000);
  return traced(name);
}

int answer(int* into, int value) {
  *into = value;
  return 0;
}

}  // namespace

extern "C" {

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return static_cast<int>(fake::option("driver_status"));
}
int cuDeviceGetCount(int* count) { return answer(count, 2) + traced("cuDeviceGetCount"); }
int cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
int cuDevicePrimaryCtxGetState(int device, unsigned* /*flags*/, int* active) {
  return answer(active, device == kDeviceInUse ? 1 : 0);
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &fake_driver;
  return select_device(device);
}
int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
int cuCtxSetCurrent(void* /*context*/) { return 0; }
int cuCtxSynchronize() { return synchronize("cuCtxSynchronize"); }
int cuThreadExchangeStreamCaptureMode(int* mode) { return answer(mode, 0); }

int hipGetDeviceCount(int* count) { return answer(count, 2); }
int hipDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return cuDevicePrimaryCtxGetState(device, flags, active);
}
int hipSetDevice(int device) { return select_device(device); }
int hipDeviceSynchronize() { return synchronize("hipDeviceSynchronize"); }
}
