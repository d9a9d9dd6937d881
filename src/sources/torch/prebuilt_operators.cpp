#include "sources/torch/prebuilt_operators.hpp"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

#include "recorder/api.h"
#include "sources/torch/adapters/operator_callbacks.hpp"

namespace tracewick::torch {
namespace {

// The types of ATen/record_function.h, as far as we need them.

class RecordFunction;
using CallbackHandle = std::uint64_t;

struct ObserverContext {
  virtual ~ObserverContext() = default;
};

enum RecordScope : std::uint8_t {
  kFunction = 0,
  kBackwardFunction = 1,
  kTorchScriptFunction = 2,
  kUserScope = 7,
};

/// Ten scopes and three switches today. The rest is room for more, which all stay off.
constexpr std::size_t kCallbackFlags = 40;

struct RecordFunctionCallback {
  std::unique_ptr<ObserverContext> (*start)(const RecordFunction&);
  void (*end)(const RecordFunction&, ObserverContext*);
  double sampling_probability = 1;
  std::array<bool, kCallbackFlags> flags{};
};

struct Functions {
  CallbackHandle (*add_callback)(RecordFunctionCallback);
  void (*remove_callback)(CallbackHandle);
  void (*disable_callback)(CallbackHandle);
  void (*reenable_callback)(CallbackHandle);
  const char* (*name)(const RecordFunction*);
  bool (*is_async)(const RecordFunction*);
};

Functions libtorch{};
CallbackHandle operator_handle = 0;
CallbackHandle range_handle = 0;

/// Only torch makes these, and only torch's functions look inside.
class RecordFunction {
 public:
  [[nodiscard]] const char* name() const { return libtorch.name(this); }
  // NOLINTNEXTLINE(readability-identifier-naming): torch's name.
  [[nodiscard]] bool isAsync() const { return libtorch.is_async(this); }
};

using Callbacks = operators::Callbacks<RecordFunction, ObserverContext>;

std::string find_functions() {
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return "libtorch_cpu.so is not loaded";
  std::string obstacle;
  const auto find = [&](auto& function, const char* symbol) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol));
    if (function == nullptr) obstacle = std::string("libtorch_cpu.so lacks ") + symbol;
  };
  find(libtorch.add_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  find(libtorch.remove_callback, "_ZN2at14removeCallbackEm");
  find(libtorch.disable_callback, "_ZN2at15disableCallbackEm");
  find(libtorch.reenable_callback, "_ZN2at16reenableCallbackEm");
  find(libtorch.name, "_ZNK2at14RecordFunction4nameEv");
  find(libtorch.is_async, "_ZNK2at14RecordFunction7isAsyncEv");
  return obstacle;
}

CallbackHandle add_callback(RecordFunctionCallback callback,
                            std::initializer_list<RecordScope> scopes) {
  for (const RecordScope scope : scopes) callback.flags[scope] = true;
  return libtorch.add_callback(callback);
}

void switch_operators(bool on, bool /*with_shapes*/) {
  (on ? libtorch.reenable_callback : libtorch.disable_callback)(operator_handle);
}

}  // namespace

std::string attach_prebuilt(bool ranges_only) {
  static const std::string kObstacle = find_functions();
  if (!kObstacle.empty()) return kObstacle;
  if (!ranges_only) {
    operator_handle = add_callback({Callbacks::begin_operator<>, Callbacks::end_operator},
                                   {kFunction, kBackwardFunction, kTorchScriptFunction});
    tw_set_operator_switch(switch_operators);
  }
  range_handle = add_callback({Callbacks::begin_range, Callbacks::end_range}, {kUserScope});
  return {};
}

void detach_prebuilt() {
  tw_set_operator_switch(nullptr);
  for (CallbackHandle* const handle : {&operator_handle, &range_handle}) {
    if (*handle != 0) libtorch.remove_callback(std::exchange(*handle, 0));
  }
}

}  // namespace tracewick::torch
