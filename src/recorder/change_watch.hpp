#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "format/file.hpp"
#include "recorder/control.hpp"

namespace tracewick::recorder {

/// Notices a lasting change in the step time while the events before it are still in the ring. It
/// only chooses snapshots: the report finds changes by itself, from the whole history.
class ChangeWatch {
 public:
  enum class Verdict : std::uint8_t { kNothingNew, kSuspected, kRefuted, kConfirmed };

  /// Call for each steady step. `busy` is the step's time excluding idle time.
  Verdict add(std::int64_t number, format::Ticks busy, TimeRange time);

  // These two describe the latest suspected change.
  [[nodiscard]] std::int64_t step() const { return suspected_step_; }
  /// The time of a step shortly before the change.
  [[nodiscard]] TimeRange before() const { return before_; }

 private:
  /// Steps are judged by the median of a block, which a few stalls do not move.
  static constexpr std::size_t kBlockSteps = 8;
  static constexpr std::size_t kUsualBlocks = 9;

  Verdict judge(format::Ticks median, std::chrono::nanoseconds now);
  void remember(format::Ticks median);

  std::array<format::Ticks, kBlockSteps> block_{};
  std::size_t in_block_ = 0;
  std::int64_t block_step_ = 0;
  TimeRange first_of_block_;
  TimeRange middle_of_block_;
  TimeRange middle_of_last_block_;

  std::array<format::Ticks, kUsualBlocks> medians_{};
  std::size_t blocks_seen_ = 0;
  format::Ticks usual_ = 0;

  int direction_ = 0;  // 1 if a slowdown is suspected, -1 for a speed-up, 0 for neither.
  std::size_t blocks_since_ = 0;
  std::size_t blocks_against_ = 0;
  std::int64_t suspected_step_ = 0;
  TimeRange before_;
  std::chrono::nanoseconds suspected_at_{0};
};

}  // namespace tracewick::recorder
