#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "format/records.hpp"

namespace tracewick::recorder {

/// Numbers step marks, follows the loop that they describe, and knows how long a step usually is.
class StepCounter {
 public:
  using Time = std::chrono::nanoseconds;

  struct Ended {
    std::int64_t number = 0;
    std::int64_t count = 1;  ///< More if earlier marks turn out to have been steps too.
    Time length{0};
    Time usual{0};  ///< Zero until there have been enough steps to tell.
    bool is_slow = false;
    bool is_first = false;  ///< The first step of its source, which may have replaced another.
    bool trains = false;    ///< An optimiser has stepped.
  };

  /// Fills in the mark's number. Returns nothing if the mark ends no step, as for a second
  /// optimiser.
  std::optional<Ended> count(format::Step& mark, Time now);

 private:
  static constexpr std::size_t kRemembered = 64;

  [[nodiscard]] std::int64_t steps_ended_by(const format::Step& mark);
  void judge(Ended& step);

  struct Series {
    std::int64_t updates = 0;
    bool runs_own_loop = false;  // It has updated twice in a row.
  };
  std::map<std::pair<format::StepSource, std::uint64_t>, Series> series_;
  std::set<std::uint64_t> since_step_;  // The series that have updated since the last step.
  int trust_ = 0;                       // Of the source that we follow.
  format::Step previous_{};
  std::uint64_t leader_ = 0;  // The series that ends a step.
  std::int64_t last_number_ = -1;
  std::int64_t turns_ = 0;     // Other optimisers' backward passes since the last step.
  bool all_are_alike_ = true;  // All optimisers so far are alike, each with its own backward pass.
  bool trains_ = false;
  bool each_turn_counts_ = false;
  bool in_first_round_ = false;
  Time last_end_{0};
  std::array<Time, kRemembered> lengths_{};
  std::size_t lengths_seen_ = 0;
};

}  // namespace tracewick::recorder
