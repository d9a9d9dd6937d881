#pragma once

// How a Gloo back end is made to fail.

#include <ATen/record_function.h>

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

inline int named_gloo_interfaces() {
  const std::string_view named = variable("GLOO_SOCKET_IFNAME", "");
  return 1 + static_cast<int>(std::count(named.begin(), named.end(), ','));
}

/// A call's tag chooses among a group's network interfaces, so we must try this many tags.
inline int most_gloo_interfaces() {
  constexpr int kInterfacesInOptions = 4;  // A group's options can also list a few.
  return std::max(kInterfacesInOptions, named_gloo_interfaces());
}

/// Gloo cannot abort, but it closes all its connections when any one wait times out.
inline void close_connections(c10d::Backend& gloo) {
  constexpr int kUnusedTag = 0x7477'0000;
  const at::DisableRecordFunctionGuard unrecorded;
  std::vector<at::Tensor> buffer{at::empty({1}, at::kByte)};
  for (int tag = kUnusedTag; tag < kUnusedTag + most_gloo_interfaces(); ++tag) {
    try {
      gloo.recvAnysource(buffer, tag)->wait(Millis(1));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as intended.
    }
  }
}

/// Replaces the text of Gloo's error, which blames a closed connection. All waiters share the
/// object.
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

}  // namespace tracewick::guard_adapter
