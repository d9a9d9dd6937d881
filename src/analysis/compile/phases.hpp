#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/compiling.hpp"

namespace tracewick::analysis::compile {

enum class Phase : std::uint8_t {
  kDynamo,
  kGuards,
  kAotAutograd,
  kInductor,
  kBuild,
  kAutotune,
  kCacheLoad,
  kBackward,
  kCudaGraph,
};

/// In the order of `Phase`. A stage that bears one of these names has that phase.
inline constexpr auto kPhaseLabels =
    std::to_array<std::string_view>({"dynamo", "guards", "aot_autograd", "inductor", "build",
                                     "autotune", "cache_load", "backward", "cuda_graph"});

/// Returns the phase of each stage. A stage with an unknown name takes its parent's phase.
std::vector<Phase> phases_of_stages(const trace::Compilation& compilation);

}  // namespace tracewick::analysis::compile
