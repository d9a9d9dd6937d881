#pragma once

// What the readers of pickles share.

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "readers/json/stream.hpp"

namespace tracewick::readers {

/// Reads the rest of the stream. Beyond `most_bytes` it throws `BadInput`, using `what` and `fix`.
inline std::string read_whole(json::Stream& stream, std::size_t most_bytes, const char* what,
                              const char* fix) {
  std::string bytes;
  for (std::size_t size = 0, piece = 1U << 16U; size == bytes.size(); piece = size) {
    if (size > most_bytes)
      throw json::BadInput(fmt::format("{} exceeds the limit of {} MiB", what, most_bytes >> 20U),
                           fix);
    piece = std::min(piece, most_bytes + 1 - size);
    bytes.resize(size += piece);
    bytes.resize(size - piece + stream.read(&bytes[size - piece], piece));
  }
  return bytes;
}

inline bool is_pickle(json::Stream& stream) {
  const std::string_view head = stream.ahead(2);
  return head.size() == 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

}  // namespace tracewick::readers
