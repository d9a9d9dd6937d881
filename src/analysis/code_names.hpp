#pragma once

// What the name and file of a function tell.

#include <string_view>

#include "trace/names.hpp"

namespace tracewick::analysis {

/// Hosts may keep the same program in different folders.
inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// Neither of the standard library nor of an installed package.
bool is_users_file(std::string_view file);

inline bool is_users(const trace::Name& name) {
  return name.category == trace::Category::kFunction && is_users_file(name.file);
}

/// The range that torch.profiler puts around a wait for a batch.
inline bool is_loader_range(const trace::Name& name) {
  return name.text.starts_with("enumerate(DataLoader)");
}

}  // namespace tracewick::analysis
