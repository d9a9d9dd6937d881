#pragma once

// What the adapters ask of torch, in a way that serves all its releases. Keep it C++17.

#include <ATen/core/ivalue.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>
#include <torch/csrc/api/include/torch/version.h>

#include <initializer_list>

#define TW_TORCH_SINCE(major, minor) \
  ((TORCH_VERSION_MAJOR * 100) + TORCH_VERSION_MINOR >= ((major) * 100) + (minor))

namespace tracewick {

/// From the first of these libraries that is already loaded. Null if there is none.
template <typename Function>
Function* find_function(std::initializer_list<const char*> libraries, const char* symbol) {
  for (const char* name : libraries) {
    if (void* const library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      return reinterpret_cast<Function*>(dlsym(library, symbol));
    }
  }
  return nullptr;
}

/// The C++ object behind a value. Null if there is none, as for the work of some synchronous calls.
template <typename Object>
Object* object_in(const c10::IValue& value) {
  if (!value.isObject() || value.toObjectRef().slots().empty()) return nullptr;
  const c10::IValue& capsule = value.toObjectRef().getSlot(0);
  return capsule.isCapsule() ? static_cast<Object*>(capsule.toCapsule().get()) : nullptr;
}

inline c10::Stream current_stream(c10::Device device) {
  const c10::impl::VirtualGuardImpl runtime(device.type());
  return runtime.getStream(device.has_index() ? device : runtime.getDevice());
}

/// Whether work goes into a graph, and so runs only when that is replayed. Before torch 2.14 only
/// NVIDIA's devices can tell, and others give false.
inline bool is_capturing(c10::Device device) {
  const c10::Stream stream = current_stream(device);
#if TW_TORCH_SINCE(2, 14)
  return stream.is_capturing();
#else
  static auto* const handle_of = find_function<void*(const c10::Stream*)>(
      {"libc10_cuda.so"}, "_ZNK3c104cuda10CUDAStream6streamEv");
  static auto* const ask = find_function<int(void*, int*)>({"libcuda.so.1"}, "cuStreamIsCapturing");
  if (!device.is_cuda() || handle_of == nullptr || ask == nullptr) return false;
  int status = 0;
  return ask(handle_of(&stream), &status) == 0 && status != 0;
#endif
}

}  // namespace tracewick
