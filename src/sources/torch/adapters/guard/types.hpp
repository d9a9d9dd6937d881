#pragma once

#include <string_view>
#include <typeinfo>

namespace tracewick::guard_adapter {

/// By name, since the headers of Gloo and NCCL are not installed with torch.
template <typename Object>
bool has_type(const Object& object, std::string_view mangled) {
  return typeid(object).name() == mangled;
}

}  // namespace tracewick::guard_adapter
