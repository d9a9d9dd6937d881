#pragma once

// What autograd is doing as a block is allocated or released. Keep it C++17.

#include <ATen/SequenceNumber.h>
#include <c10/core/GradMode.h>

#include <cstdint>

#include "recorder/api.h"

namespace torch::autograd {
// Its header would double the time of the build.
int get_current_graph_task_id();
}  // namespace torch::autograd

namespace tracewick {

inline tw_allocation released(std::uint64_t address, std::size_t bytes, std::int32_t gpu) {
  tw_allocation block{address, static_cast<std::int64_t>(bytes), 0, gpu};
  block.is_in_backward = torch::autograd::get_current_graph_task_id() != -1;
  return block;
}

inline tw_allocation allocated(std::uint64_t address, std::size_t bytes, std::int32_t gpu) {
  tw_allocation block = released(address, bytes, gpu);
  block.graph_nodes = at::sequence_number::peek();
  block.has_gradients_on = c10::GradMode::is_enabled();
  return block;
}

}  // namespace tracewick
