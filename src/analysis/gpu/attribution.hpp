#pragma once

#include <array>
#include <map>
#include <string>

#include "analysis/call_times.hpp"
#include "analysis/gpu/timeline.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Which host code the device time was launched from, summed over devices. Work counts for its
/// innermost operator, and once for each module and annotation around its launch.
class Attribution {
 public:
  /// Operators and annotations are credited in `calls`.
  void add(const Timeline& timeline, CallTimes& calls);
  void merge(const Attribution& other);

  /// `gpu_shapes` and `gpu_modules`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  void add_scopes(const trace::Names& names, const std::vector<Scope>& scopes,
                  const std::vector<Nanos>& by_scope, CallTimes& calls);

  struct ModuleTime {
    Nanos total = 0;
    Nanos self = 0;
  };
  std::map<std::array<std::string, 3>, Nanos> shapes_;  // By operator, dimensions and types.
  std::map<std::string, ModuleTime> modules_;
};

}  // namespace tracewick::analysis::gpu
