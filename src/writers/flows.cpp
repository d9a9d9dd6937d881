#include "writers/flows.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::writers {

Flows::Flows(std::vector<std::uint64_t> links, std::uint64_t first_id)
    : links_(std::move(links)), underway_(links_.size()), first_id_(first_id) {
  std::ranges::sort(links_);
}

Arrows Flows::from_launch(std::uint64_t link) {
  const auto work = std::ranges::equal_range(links_, link);
  const std::size_t position = work.begin() - links_.begin();
  // A driver call may repeat the link of the run-time call around it.
  if (work.empty() || underway_[position] != 0) return {};
  underway_[position] = work.size();
  return {first_id_ + position, work.size(), false};
}

Arrows Flows::to_work(std::uint64_t link) {
  const std::size_t position = std::ranges::lower_bound(links_, link) - links_.begin();
  if (position == links_.size() || links_[position] != link || underway_[position] == 0) return {};
  return {first_id_ + position + --underway_[position], 1, true};
}

}  // namespace tracewick::writers
