#pragma once

#include <map>
#include <string>

#include "analysis/gpu/device_work.hpp"
#include "analysis/gpu/distribution.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Which kernels and copies took the time, by their reported durations, summed over devices.
class KernelTimes {
 public:
  void add(const trace::Part& part, const DeviceWork& work);
  void merge(const KernelTimes& other);

  /// `kernels`, `kernel_classes` and `gpu_copies`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  struct Copies {
    std::int64_t calls = 0;
    Nanos total = 0;
    std::int64_t bytes = 0;
    std::optional<Nanos> sized_time;  ///< Of the copies whose size is known.

    Copies& operator+=(const Copies& other);
  };
  std::map<std::string, Distribution> kernels_;
  std::map<std::string, Copies> copies_;
};

}  // namespace tracewick::analysis::gpu
