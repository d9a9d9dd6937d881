#pragma once

#include <span>

#include "sources/cuda/abi.hpp"

namespace tracewick::cuda {

/// Calls `visit(Kind*)` up to the end, or to the first record that CUPTI cannot step to.
template <typename Visit>
void for_each_record(const Cupti& cupti, std::span<uint8_t> buffer, const Visit& visit) {
  Kind* record = nullptr;
  while (!buffer.empty() &&
         cupti.cuptiActivityGetNextRecord(buffer.data(), buffer.size(), &record) == kSuccess) {
    visit(record);
  }
}

}  // namespace tracewick::cuda
