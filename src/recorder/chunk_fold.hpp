#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/retention.hpp"

namespace tracewick::recorder {

/// Sums up a chunk of events by name, by the same rules as the report. Each segment opens with
/// its stack, so chunks may come in any order.
class ChunkFold {
 public:
  /// Forgets the last chunk's sums.
  void fold(const format::Chunk& chunk);

  [[nodiscard]] std::span<const format::NameId> names() const { return touched_; }
  [[nodiscard]] const format::NameTotals& of(format::NameId id) const { return sums_[id].totals; }
  /// Slices that were reported afterwards are off the stack, and have no self time to give.
  [[nodiscard]] std::uint64_t left_out() const { return left_out_; }

 private:
  struct Sum {
    /// While the name has an open call, `total` is short by the time at which the first began.
    format::NameTotals totals{};
    std::uint32_t depth = 0;
    bool touched = false;
  };
  struct Frame {
    format::NameId name;
    bool inherited;
    format::Ticks self;
  };
  class Walker;

  void touch(format::NameId name);

  std::vector<Sum> sums_;
  std::vector<format::NameId> touched_;
  std::vector<Frame> frames_;  ///< The first takes the time outside any call.
  std::unordered_map<std::uint64_t, format::NameId> ranges_;
  std::uint64_t left_out_ = 0;
};

}  // namespace tracewick::recorder
