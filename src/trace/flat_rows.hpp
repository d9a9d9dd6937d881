#pragma once

#include <cstddef>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "trace/time.hpp"

namespace tracewick::trace {

/// Lays out intervals that do not nest: each takes the lowest row that is free.
class FlatRows {
 public:
  /// Call it in order of start. Returns the interval's row.
  std::size_t place(Interval time) {
    for (; !busy_until_.empty() && busy_until_.top().first <= time.start; busy_until_.pop()) {
      free_.push(busy_until_.top().second);
    }
    std::size_t row = busy_until_.size();
    if (!free_.empty()) {
      row = free_.top();
      free_.pop();
    }
    busy_until_.emplace(time.end, row);
    return row;
  }

 private:
  template <typename Value>
  using LeastFirst = std::priority_queue<Value, std::vector<Value>, std::greater<>>;

  LeastFirst<std::pair<Nanos, std::size_t>> busy_until_;
  LeastFirst<std::size_t> free_;
};

}  // namespace tracewick::trace
