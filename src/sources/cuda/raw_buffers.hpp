#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sources/cuda/decoder.hpp"

namespace tracewick::cuda {

/// For developers: appends CUPTI's buffers to a file in the folder that `TRACEWICK_SAVE_CUPTI`
/// names, with the names that they refer to. src/sources/README.md has the layout.
class RawBuffers {
 public:
  RawBuffers(const Cupti& cupti, const Decoder& decoder);

  /// Does nothing unless the variable is set. It stops at its first failure, or at 256 MiB.
  void save(std::span<uint8_t> buffer, uint32_t version);

 private:
  const Cupti& cupti_;
  const Decoder& decoder_;
  std::string path_;
  uint64_t bytes_ = 0;
};

}  // namespace tracewick::cuda
