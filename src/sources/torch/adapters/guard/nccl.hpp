#pragma once

// Whether an NCCL back end can be guarded, and how it is made to fail. Torch has two: the classic
// one, and `nccl2`, which has replaced it in 2.16.

#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "sources/torch/adapters/guard/notices.hpp"
#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

/// What nccl2's watchdog calls on a time-out: it dumps the flight recorder and ends the process.
inline auto* find_nccl2_failure() {
  return find_function<void(c10d::Backend*, const std::string&)>(
      {"libtorch_cuda.so", "libtorch_hip.so"},
      "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailureERKNSt7__cxx1112basic_stringIcSt11"
      "char_traitsIcESaIcEEE");
}

/// What the classic watchdog calls on a time-out, to have every rank dump its flight recorder.
inline auto* find_classic_dump() {
  return find_function<void(c10d::Backend*)>({"libtorch_cuda.so", "libtorch_hip.so"},
                                             "_ZN4c10d16ProcessGroupNCCL19broadcastDumpSignalEv");
}

/// Empty if the back end can be guarded.
inline const char* nccl_obstacle(bool is_classic) {
  // The other modes raise the error in the job's own threads, which we cannot do.
  const std::string_view handling =
      variable("TORCH_NCCL_ASYNC_ERROR_HANDLING", variable("NCCL_ASYNC_ERROR_HANDLING", "3"));
  if (handling != "1" && handling != "3") return "NCCL with this TORCH_NCCL_ASYNC_ERROR_HANDLING";
  if (variable("TORCH_NCCL_BLOCKING_WAIT", variable("NCCL_BLOCKING_WAIT", "0")) != "0") {
    return "NCCL with TORCH_NCCL_BLOCKING_WAIT";
  }
#if !TW_TORCH_SINCE(2, 9)
  return "NCCL before torch 2.9, except after a cache hit";
#elif !TW_TORCH_SINCE(2, 15)
  if (!is_classic) return "the back end nccl2 before torch 2.15";
#endif
  const bool can_fail =
      is_classic ? find_classic_dump() != nullptr : find_nccl2_failure() != nullptr;
  return can_fail ? "" : "NCCL in this build of torch";
}

/// The classic watchdog times a private copy of the work, so we do what it would: ask for the
/// dumps, wait for them as long as it does, and abort.
[[noreturn]] inline void fail_classic(c10d::Backend& nccl) {
  constexpr int kDumpPeriods = 4;
  const std::string period(variable("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "15000"));
  attempt([&] { find_classic_dump()(&nccl); });
  std::this_thread::sleep_for(kDumpPeriods * Millis(std::strtol(period.c_str(), nullptr, 10)));
  std::abort();
}

/// Ends the process, unless torch is already dealing with an error.
inline void fail_nccl([[maybe_unused]] c10d::Backend& nccl, [[maybe_unused]] bool is_classic,
                      [[maybe_unused]] const std::string& reason) {
#if TW_TORCH_SINCE(2, 9)
  if (nccl.getError() != c10d::ErrorType::SUCCESS) return;
  if (is_classic) fail_classic(nccl);
  find_nccl2_failure()(&nccl, "timeout - " + reason);
#endif
}

}  // namespace tracewick::guard_adapter
