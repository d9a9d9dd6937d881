#pragma once

#include "analysis/gpu/attribution.hpp"
#include "analysis/gpu/critical_path.hpp"
#include "analysis/gpu/device_figures.hpp"
#include "analysis/gpu/kernel_times.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Every GPU analysis. A process with device work costs one scan of its streams, one of its
/// threads for the launches, and one of the launching threads for the code behind the gaps.
class Summary {
 public:
  /// Also credits operators and annotations in `calls`.
  void add(const trace::Part& part, const trace::Process& process, unsigned threads,
           CallTimes& calls);
  void merge(Summary&& other);
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 5;

  DeviceFigures devices_;
  IdleSites idle_;
  CriticalPaths paths_;
  KernelTimes kernels_;
  Attribution attribution_;
};

}  // namespace tracewick::analysis::gpu
