#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "format/serving.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/serving.hpp"

namespace tracewick::readers::wick {

/// Gathers the records of requests and engine steps, which come in the order of writing.
class ServingRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  [[nodiscard]] format::Ticks last_time() const { return last_time_; }
  /// Requests that never ended stop at `process_end`.
  [[nodiscard]] trace::Serving resolve(const ClockMap& clock, format::Ticks process_end) const;

 private:
  std::map<std::uint64_t, std::pair<format::Request, std::string>> requests_;
  std::vector<format::EngineStep> steps_;
  std::uint64_t overwritten_requests_ = 0;
  std::uint32_t worker_tid_ = 0;
  format::Ticks last_time_ = 0;
};

}  // namespace tracewick::readers::wick
