#pragma once

#include <string_view>

#include "analysis/model/modules.hpp"

namespace tracewick::analysis::model {

/// Adds one process's calls of modules, and the backward operators that those made.
void scan_modules(const Input& input, Modules& modules);

constexpr bool may_call_module(trace::Role role) {
  return role == trace::Role::kModule || role == trace::Role::kModuleCall;
}

/// The module that a `may_call_module` slice calls, or empty if another slice carries its name.
inline std::string_view module_of(const trace::Part& part, const trace::Slice& slice) {
  if (part.names.role(slice.name) == trace::Role::kModule)
    return module_name(part.names[slice.name]);
  return part.details.text(slice.detail, trace::argument::kModule).value_or("");
}

}  // namespace tracewick::analysis::model
