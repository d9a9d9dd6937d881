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

  // For `format::walk`.
  void begin(format::Ticks delta, format::NameId name);
  void end(format::Ticks delta);
  void advance(format::Ticks delta);
  void typed(unsigned type, std::string_view payload, std::size_t offset);

 private:
  struct Sum {
    format::NameTotals totals{};
    format::Ticks since = 0;  ///< When its outermost open call began.
    std::uint32_t depth = 0;
    bool touched = false;
  };
  struct Frame {
    format::NameId name;
    bool inherited;
  };

  void push(format::NameId name, format::Origin origin);
  void pop(bool has_ended);
  Sum& touch(format::NameId name);
  void enter(format::NameId name);
  void leave(format::NameId name, bool has_ended);
  void open_segment(std::string_view payload);
  void close_segment();

  std::vector<Sum> sums_;
  std::vector<format::NameId> touched_;
  std::vector<Frame> stack_;
  std::unordered_map<std::uint64_t, format::NameId> ranges_;
  format::Ticks time_ = 0;
  std::uint64_t left_out_ = 0;
};

}  // namespace tracewick::recorder
