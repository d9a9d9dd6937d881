#pragma once

// Reaches what torch's installed headers do not declare.

#include <chrono>
#include <cstdlib>
#include <string_view>
#include <typeinfo>

#include "sources/torch/adapters/torch_objects.hpp"

namespace tracewick::guard_adapter {

using Millis = std::chrono::milliseconds;

/// By name, since the headers that Gloo and NCCL need are not installed with torch.
template <typename Object>
bool has_type(const Object& object, std::string_view mangled) {
  return typeid(object).name() == mangled;
}

inline std::string_view variable(const char* name, std::string_view otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace tracewick::guard_adapter
