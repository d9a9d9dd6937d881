#pragma once

#include <vector>

#include "recorder/control.hpp"

namespace tracewick::recorder {

/// Counts each moment once in which a GPU had work, although streams overlap and their records come
/// in any order. It remembers a bounded number of the latest busy stretches.
class BusyDevices {
 public:
  /// Returns the parts of `work` that no earlier work has covered. They last until the next call.
  const std::vector<TimeRange>& add(std::vector<TimeRange>& work);

 private:
  std::vector<TimeRange> busy_;  // In order, and apart.
  std::vector<TimeRange> later_;
  std::vector<TimeRange> added_;
};

}  // namespace tracewick::recorder
