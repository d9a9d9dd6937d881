#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "format/records.hpp"

namespace tracewick::recorder {

/// Numbers step marks, follows the loop that they describe, and knows how long a step usually is.
class StepCounter {
 public:
  using Time = std::chrono::nanoseconds;

  struct Ended {
    std::int64_t number = 0;
    Time length{0};
    Time usual{0};  ///< Zero until there have been enough steps to tell.
    bool is_slow = false;
  };

  /// Fills in the mark's number. Nothing if it ends no step, as with a second optimiser's.
  std::optional<Ended> count(format::Step& mark, Time now);

 private:
  static constexpr std::size_t kRemembered = 64;

  void judge(Ended& step);

  std::map<std::pair<format::StepSource, std::uint64_t>, std::int64_t> counts_;
  format::StepSource source_ = format::StepSource::kOptimizer;
  std::uint64_t series_ = 0;
  std::int64_t last_number_ = -1;
  std::int64_t marks_of_others_ = 0;
  Time last_end_{0};
  std::array<Time, kRemembered> lengths_{};
  std::size_t lengths_seen_ = 0;
};

}  // namespace tracewick::recorder
