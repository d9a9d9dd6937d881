#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tracewick::recorder {

/// The bytes by which the rings of a host's helpers may still grow. The pruner keeps that number in
/// a file, so a pruner that gets no core holds the rings back instead of letting the folder grow.
class Room {
 public:
  Room(const std::string& folder, std::string_view host);

  /// Whether the ring may have one more chunk. Without a pruner it always may.
  bool take_chunk();

 private:
  std::string path_;
  std::size_t chunks_in_hand_;
};

}  // namespace tracewick::recorder
