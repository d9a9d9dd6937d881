#include "recorder/change_watch.hpp"

#include <algorithm>
#include <span>

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

/// A change must exceed 1/11, just under the tenth from which the report names it.
constexpr format::Ticks kLeastChangeOneIn = 11;
constexpr std::size_t kFewestUsualBlocks = 3;
constexpr std::size_t kBlocksToConfirm = 5;
constexpr std::chrono::nanoseconds kTimeToConfirm = 500ms;
/// A suspected change survives one block that contradicts it, and one more per this many blocks.
constexpr std::size_t kForgivenOneIn = 5;

format::Ticks median_of(std::span<format::Ticks> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

ChangeWatch::Verdict ChangeWatch::add(std::int64_t number, format::Ticks busy, TimeRange time) {
  if (in_block_ == 0) {
    middle_of_last_block_ = middle_of_block_;
    first_of_block_ = time;
    block_step_ = number;
  }
  // If a change had begun by this step, it would have moved the block's median.
  if (in_block_ + 1 == kBlockSteps / 2) middle_of_block_ = time;
  block_[in_block_++] = busy;
  if (in_block_ < kBlockSteps) return Verdict::kNothingNew;
  in_block_ = 0;
  return judge(median_of(block_), time.end);
}

void ChangeWatch::remember(format::Ticks median) {
  medians_[blocks_seen_++ % kUsualBlocks] = median;
  auto copy = medians_;
  usual_ = median_of(std::span(copy).first(std::min(blocks_seen_, kUsualBlocks)));
}

ChangeWatch::Verdict ChangeWatch::judge(format::Ticks median, std::chrono::nanoseconds now) {
  int direction = 0;
  if (blocks_seen_ >= kFewestUsualBlocks) {
    if (median > usual_ + (usual_ / kLeastChangeOneIn)) direction = 1;
    if (usual_ > median + (median / kLeastChangeOneIn)) direction = -1;
  }
  if (direction == 0) remember(median);
  if (direction_ == 0) {
    if (direction == 0) return Verdict::kNothingNew;
    direction_ = direction;
    blocks_since_ = 1;
    blocks_against_ = 0;
    suspected_step_ = block_step_;
    suspected_at_ = first_of_block_.start;
    before_ = middle_of_last_block_;
    return Verdict::kSuspected;
  }
  ++blocks_since_;
  if (direction != direction_) {
    if (++blocks_against_ <= 1 + (blocks_since_ / kForgivenOneIn)) return Verdict::kNothingNew;
    direction_ = 0;
    return Verdict::kRefuted;
  }
  if (blocks_since_ < kBlocksToConfirm || now - suspected_at_ < kTimeToConfirm)
    return Verdict::kNothingNew;
  direction_ = 0;
  blocks_seen_ = 0;
  remember(median);
  return Verdict::kConfirmed;
}

}  // namespace tracewick::recorder
