#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "trace/fields.hpp"

namespace tracewick::trace {

/// No real job has more ranks.
inline constexpr std::int64_t kMostRanks = 1 << 20;

/// The global ranks of a group, in its order. Every process has its own copy, and a file can name
/// a million in a few bytes, so they are held as runs.
class Members {
 public:
  /// `count` ranks: `first`, `first + stride`, and so on.
  struct Run {
    std::int64_t first = 0;
    std::int64_t stride = 0;
    std::int64_t count = 0;
    std::size_t position = 0;  ///< The position of `first` in the group.

    [[nodiscard]] std::int64_t at(std::int64_t index) const { return first + (index * stride); }
    friend auto operator<=>(const Run&, const Run&) = default;
    TRACEWICK_FIELDS(first, stride, count, position)
  };

  Members() = default;
  explicit Members(std::span<const std::int64_t> ranks);

  /// Adds nothing, and returns false, if no job could have those ranks.
  bool add(std::int64_t first, std::int64_t stride = 1, std::int64_t count = 1);

  [[nodiscard]] std::size_t size() const {
    return runs_.empty() ? 0 : runs_.back().position + runs_.back().count;
  }
  [[nodiscard]] bool empty() const { return runs_.empty(); }
  std::int64_t operator[](std::size_t position) const;
  [[nodiscard]] std::span<const Run> runs() const { return runs_; }
  [[nodiscard]] std::vector<std::int64_t> listed() const;

  /// The same ranks make the same runs, however they were added.
  friend auto operator<=>(const Members&, const Members&) = default;

  TRACEWICK_FIELDS(runs_)

 private:
  void add_one(std::int64_t rank);

  std::vector<Run> runs_;
};

}  // namespace tracewick::trace
