#include "writers/lanes.hpp"

#include <algorithm>

namespace tracewick::writers {
namespace {

int standing_of(trace::Category category) {
  switch (category) {
    case trace::Category::kFunction:
      return 0;
    case trace::Category::kAnnotation:
    case trace::Category::kDataWait:
      return 2;
    default:
      return 1;
  }
}

}  // namespace

std::size_t FlatLanes::place(const trace::Slice& slice) {
  // Viewers stack slices of no length that share a moment.
  return rows_.place({slice.start, std::max(slice.end, slice.start + 1)});
}

void ThreadLanes::foresee(const trace::Slice& slice, trace::Category category) {
  const Running next{slice.end, foreseen_++, standing_of(category)};
  while (!running_.empty() && running_.back().end <= slice.start) running_.pop_back();
  std::size_t enclosing = running_.size();
  for (; enclosing > 0 && running_[enclosing - 1].end < slice.end; --enclosing) {
    if (running_[enclosing - 1].standing >= next.standing) return give_way(next);
  }
  for (; running_.size() > enclosing; running_.pop_back()) give_way(running_.back());
  running_.push_back(next);
}

void ThreadLanes::give_way(const Running& slice) {
  gives_way_.resize(foreseen_);
  gives_way_[slice.position] = true;
}

std::size_t ThreadLanes::place(const trace::Slice& slice) {
  const bool gives_way = placed_ < gives_way_.size() && gives_way_[placed_];
  ++placed_;
  for (std::size_t lane = gives_way ? 1 : 0; lane < nesting_.size(); ++lane) {
    std::vector<trace::Nanos>& ends = nesting_[lane];
    while (!ends.empty() && ends.back() <= slice.start) ends.pop_back();
    if (ends.empty() || slice.end <= ends.back()) {
      ends.push_back(slice.end);
      return lane;
    }
  }
  return nesting_.size() + further_.place(slice);
}

}  // namespace tracewick::writers
