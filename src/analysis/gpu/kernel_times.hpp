#pragma once

#include <map>
#include <string>

#include "analysis/gpu/distribution.hpp"
#include "analysis/input.hpp"
#include "analysis/table_types.hpp"
#include "trace/fields.hpp"
#include "trace/gpu/device_work.hpp"

namespace tracewick::analysis::gpu {

/// Which kernels and copies took the time, by their reported durations, summed over devices.
struct KernelTimes {
  struct Copies {
    std::int64_t calls = 0;
    Nanos total = 0;
    // These three cover only the copies of known size.
    std::int64_t sized = 0;
    Nanos sized_time = 0;
    std::int64_t bytes = 0;
    TRACEWICK_FIELDS(calls, total, sized, sized_time, bytes)
  };

  std::map<std::string, Distribution> kernels;
  std::map<std::string, Copies> copies;
  TRACEWICK_FIELDS(kernels, copies)

  void add(const Input& input);
  void finish(Tables& tables) const;
};

}  // namespace tracewick::analysis::gpu
