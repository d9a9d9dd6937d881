#pragma once

#include <vector>

#include "recorder/control.hpp"

namespace tracewick::recorder {

/// The union of the times in which a GPU had work. Streams overlap, and their records come in any
/// order. Only a bounded number of the latest busy stretches are remembered.
class BusyDevices {
 public:
  /// Returns the parts of `work` that no earlier work has covered. They last until the next call.
  const std::vector<TimeRange>& add(std::vector<TimeRange>& work);

 private:
  std::vector<TimeRange> busy_;  // Sorted and disjoint.
  std::vector<TimeRange> later_;
  std::vector<TimeRange> added_;
};

}  // namespace tracewick::recorder
