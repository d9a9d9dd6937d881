#pragma once

// Reaches what torch's installed headers do not declare, and tells its releases apart.

#include <dlfcn.h>
#include <torch/csrc/api/include/torch/version.h>

#include <chrono>
#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <typeinfo>

#define TW_TORCH_SINCE(major, minor) \
  ((TORCH_VERSION_MAJOR * 100) + TORCH_VERSION_MINOR >= ((major) * 100) + (minor))

namespace tracewick::guard_adapter {

using Millis = std::chrono::milliseconds;

/// By name, since the headers that Gloo and NCCL need are not installed with torch.
template <typename Object>
bool has_type(const Object& object, std::string_view mangled) {
  return typeid(object).name() == mangled;
}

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

inline std::string_view variable(const char* name, std::string_view otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace tracewick::guard_adapter
