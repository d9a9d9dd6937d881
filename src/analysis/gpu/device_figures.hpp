#pragma once

#include <vector>

#include "analysis/gpu/busy_time.hpp"
#include "analysis/gpu/idle_time.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis::gpu {

struct DeviceTimes {
  Moment start_ns;
  Nanos span_ns = 0;
  std::int64_t kernels = 0;
  Nanos busy_ns = 0, idle_ns = 0, compute_ns = 0, comm_ns = 0, exposed_comm_ns = 0, copy_ns = 0,
        exposed_copy_ns = 0;
  std::int64_t missing_launches = 0;
  Number launch_delay_p50_ns, launch_delay_p95_ns, queue_depth_p50, queue_depth_max;
  IdleTime idle;
  TRACEWICK_FIELDS(start_ns, span_ns, kernels, busy_ns, idle_ns, compute_ns, comm_ns,
                   exposed_comm_ns, copy_ns, exposed_copy_ns, missing_launches, launch_delay_p50_ns,
                   launch_delay_p95_ns, queue_depth_p50, queue_depth_max, idle)
};

struct GpuRow {
  Owner owner;
  std::int64_t device = 0;
  Contacts contacts;
  DeviceTimes times;
  TRACEWICK_FIELDS(owner, device, contacts, times)
};

struct GpuStepRow {
  Owner owner;
  std::int64_t device = 0;
  std::int64_t step = 0;
  bool warm_up = false;
  DeviceTimes times;
  TRACEWICK_FIELDS(owner, device, step, warm_up, times)
};

/// How each device spent its time, as a whole and in each step.
struct DeviceFigures {
  std::vector<GpuRow> devices;
  std::vector<GpuStepRow> steps;
  TRACEWICK_FIELDS(devices, steps)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::gpu
