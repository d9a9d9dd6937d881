#pragma once

// NVTX and ROCTX ranges are recorded as they happen, so that those open at a crash are kept.

#include <array>
#include <cstdint>

#include "recorder/api.h"
#include "sources/gpu/sink.hpp"

namespace tracewick::gpu {

inline tw_name* range_name(const char* message) {
  return intern(TW_ANNOTATION, message == nullptr ? "(unnamed)" : message);
}

/// A thread's pushed ranges. Each domain nests by itself.
class RangeStack {
 public:
  static void push(const void* domain, tw_name* name) {
    if (own().depth_ < kDeepest) own().open_[own().depth_] = {domain, tw_begin_range(name)};
    if (++own().depth_ > kDeepest) tw_count_loss("filtered_deep", 1);
  }

  static void pop(const void* domain) {
    RangeStack& stack = own();
    if (stack.depth_ > kDeepest) {
      --stack.depth_;
      return;
    }
    for (std::size_t at = stack.depth_; at-- > 0;) {
      if (stack.open_[at].domain != domain) continue;
      tw_end_range(stack.open_[at].token);
      for (--stack.depth_; at < stack.depth_; ++at) stack.open_[at] = stack.open_[at + 1];
      return;
    }
  }

 private:
  static constexpr std::size_t kDeepest = 256;

  struct Open {
    const void* domain;
    std::uint64_t token;
  };

  /// Without a destructor, since libraries push ranges while their thread exits.
  static RangeStack& own() {
    static constinit thread_local RangeStack stack{};
    return stack;
  }

  std::array<Open, kDeepest> open_{};
  std::size_t depth_ = 0;
};

}  // namespace tracewick::gpu
