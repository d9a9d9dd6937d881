#pragma once

#include <mutex>
#include <vector>

namespace tracewick::recorder {

class ThreadLog;

/// A recording's threads. Holding its lock keeps each log alive and its stack in place.
struct ThreadList {
  std::mutex mutex;
  std::vector<const ThreadLog*> logs;
};

}  // namespace tracewick::recorder
