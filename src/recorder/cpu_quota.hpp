#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "recorder/kernel_file.hpp"

namespace tracewick::recorder {

/// The tightest CPU quota among the process's cgroup and its ancestors, in either version.
class CpuQuota {
 public:
  explicit CpuQuota(bool has_own_descriptors) : has_own_descriptors_(has_own_descriptors) {}

  /// Looks the quota up again, since it can change, and the process can move to another cgroup.
  void find();
  /// 0 if there is none.
  [[nodiscard]] std::uint32_t millicores() const { return millicores_; }
  /// Returns the throttled time since the last call, summed over the cores.
  std::int64_t take_throttled_ns();

 private:
  bool has_own_descriptors_;
  std::uint32_t millicores_ = 0;
  std::string folder_;
  std::optional<KernelFile> statistics_;
  std::int64_t throttled_ns_ = 0;
};

}  // namespace tracewick::recorder
