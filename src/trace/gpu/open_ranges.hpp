#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "trace/slices.hpp"

namespace tracewick::trace::gpu {

/// The slices of one kind that are running at some moment of a scan. They need not nest.
class OpenRanges {
 public:
  struct Range {
    Nanos end;
    NameId name;
    DetailId detail;
    Nanos first_end;  ///< The earliest end among this range and the older ones.
  };

  /// Call `close_until` with the slice's start first.
  void open(const Slice& slice) {
    ranges_.push_back({slice.end, slice.name, slice.detail, std::min(slice.end, first_end())});
  }

  /// Removes the ranges that have ended. Returns how many of the oldest kept their position.
  std::size_t close_until(Nanos time) {
    std::size_t untouched = ranges_.size();
    while (untouched > 0 && ranges_[untouched - 1].first_end <= time) --untouched;
    std::size_t kept = untouched;
    for (std::size_t at = untouched; at < ranges_.size(); ++at) {
      Range range = ranges_[at];
      if (range.end <= time) continue;
      range.first_end = kept == 0 ? range.end : std::min(range.end, ranges_[kept - 1].first_end);
      ranges_[kept++] = range;
    }
    ranges_.resize(kept);
    return untouched;
  }

  [[nodiscard]] Nanos first_end() const {
    return ranges_.empty() ? kAllTime.end : ranges_.back().first_end;
  }
  /// Oldest first.
  [[nodiscard]] std::span<const Range> list() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace tracewick::trace::gpu
