#pragma once

// What is peculiar to Gloo and to NCCL: whether each can be guarded, and how it is made to fail.

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

/// Gloo's error would blame a closed connection. Everyone who waits gets this same object.
inline void reword(const std::exception_ptr& failure, const std::string& reason) {
  try {
    std::rethrow_exception(failure);
  } catch (std::runtime_error& error) {
    // Keeps the old text alive for a thread that is reading it.
    [[maybe_unused]] const auto* const kept = new std::runtime_error(error);
    error = std::runtime_error(reason);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the reason is in the log too.
  }
}

inline std::string_view variable(const char* name, std::string_view otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Gloo cannot abort, but it closes all its connections when any one wait times out.
inline void close_connections(c10d::Backend& gloo) {
  constexpr int kUnusedTag = 0x7477'0000;
  // The tag chooses among the interfaces, of which a group's options can also give a few.
  const std::string_view named = variable("GLOO_SOCKET_IFNAME", "");
  const int interfaces =
      std::max(4, 1 + static_cast<int>(std::count(named.begin(), named.end(), ',')));
  const at::DisableRecordFunctionGuard unrecorded;
  std::vector<at::Tensor> buffer{at::empty({1}, at::kByte)};
  for (int tag = kUnusedTag; tag < kUnusedTag + interfaces; ++tag) {
    try {
      gloo.recvAnysource(buffer, tag)->wait(std::chrono::milliseconds(1));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as intended.
    }
  }
}

/// What NCCL's own watchdog calls on a time-out: it dumps the flight recorder and ends the process.
using NcclFailure = void (*)(c10d::Backend*, const std::string&);

inline NcclFailure find_nccl_failure() {
  constexpr const char* kSymbol =
      "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailureERKNSt7__cxx1112basic_stringIcSt11"
      "char_traitsIcESaIcEEE";
  for (const char* name : {"libtorch_cuda.so", "libtorch_hip.so"}) {
    if (void* const library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      return reinterpret_cast<NcclFailure>(dlsym(library, kSymbol));
    }
  }
  return nullptr;
}

/// Empty if the back end can be guarded.
inline std::string obstacle(c10d::Backend& backend, bool is_gloo) {
  if (!is_gloo && !has_type(backend, "N4c10d5nccl216ProcessGroupNCCLE")) {
    return "the back end " + backend.getBackendName() + " (" +
           c10::demangle(typeid(backend).name()) + ")";
  }
  if (backend.getBackendOptions()->enable_reconfigure) return "reconfigurable groups";
  if (is_gloo) return "";
  // The other modes raise the error in the job's own threads, which we cannot do.
  const std::string_view handling =
      variable("TORCH_NCCL_ASYNC_ERROR_HANDLING", variable("NCCL_ASYNC_ERROR_HANDLING", "3"));
  if (handling != "1" && handling != "3") return "NCCL with this TORCH_NCCL_ASYNC_ERROR_HANDLING";
  if (variable("TORCH_NCCL_BLOCKING_WAIT", variable("NCCL_BLOCKING_WAIT", "0")) != "0") {
    return "NCCL with TORCH_NCCL_BLOCKING_WAIT";
  }
  return find_nccl_failure() == nullptr ? "NCCL in this build of torch" : "";
}

}  // namespace tracewick::guard_adapter
