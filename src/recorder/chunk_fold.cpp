#include "recorder/chunk_fold.hpp"

#include <algorithm>

namespace tracewick::recorder {

using format::NameId;
using format::Origin;
using format::take;
using format::Ticks;

inline ChunkFold::Sum& ChunkFold::touch(NameId name) {
  if (name >= sums_.size()) sums_.resize(name + 1);
  Sum& sum = sums_[name];
  if (!sum.touched) touched_.push_back(name);
  sum.touched = true;
  return sum;
}

inline void ChunkFold::enter(NameId name) {
  Sum& sum = touch(name);
  if (sum.depth++ == 0) sum.since = time_;
}

inline void ChunkFold::leave(NameId name, bool has_ended) {
  Sum& sum = sums_[name];
  sum.totals.calls += has_ended ? 1 : 0;
  if (--sum.depth == 0) sum.totals.total += time_ - sum.since;
}

inline void ChunkFold::push(NameId name, Origin origin) {
  const bool inherited = origin == Origin::kInherited;
  if (inherited) {
    touch(name);
  } else {
    enter(name);
  }
  stack_.push_back({name, inherited});
}

inline void ChunkFold::pop(bool has_ended) {
  if (!stack_.back().inherited) leave(stack_.back().name, has_ended);
  stack_.pop_back();
}

inline void ChunkFold::advance(Ticks delta) {
  time_ += delta;
  if (stack_.empty()) return;
  format::NameTotals& totals = sums_[stack_.back().name].totals;
  totals.self += delta;
  // The parent counts the call itself; the child adds only what it did there.
  if (stack_.back().inherited) totals.total += delta;
}

inline void ChunkFold::begin(Ticks delta, NameId name) {
  advance(delta);
  push(name, Origin::kSeen);
}

inline void ChunkFold::end(Ticks delta) {
  advance(delta);
  if (!stack_.empty()) pop(true);
}

void ChunkFold::fold(const format::Chunk& chunk) {
  for (const NameId name : touched_) sums_[name] = {};
  touched_.clear();
  left_out_ = 0;
  format::walk(chunk.units, *this);
  close_segment();
}

void ChunkFold::typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
  if (type == format::Segment::kType) {
    close_segment();
    open_segment(payload);
  } else if (type == format::SetTime::kType) {
    const Ticks time = take<format::SetTime>(payload).value_or(format::SetTime{}).time;
    advance(std::max(time, time_) - time_);
  } else if (type == format::WideBegin::kType) {
    const auto record = take<format::WideBegin>(payload).value_or(format::WideBegin{});
    push(record.name, record.origin);
  } else if (type == format::RangeBegin::kType || type == format::OpenRange::kType) {
    const auto range = take<format::RangeBegin>(payload).value_or(format::RangeBegin{});
    if (ranges_.emplace(std::uint64_t{range.token}, NameId{range.name}).second) enter(range.name);
  } else if (type == format::RangeEnd::kType) {
    const std::uint64_t token = take<format::RangeEnd>(payload).value_or(format::RangeEnd{}).token;
    if (const auto range = ranges_.extract(token)) leave(range.mapped(), true);
  } else if (type == format::PastSlice::kType) {
    ++left_out_;
  }
}

void ChunkFold::open_segment(std::string_view payload) {
  const auto segment = take<format::Segment>(payload).value_or(format::Segment{});
  time_ = segment.time;
  const std::size_t listed = payload.size() / sizeof(format::ListedFrame);
  for (std::size_t depth = listed; depth < segment.depth; ++depth) {
    push(format::kUnnamed, Origin::kSeen);
  }
  while (const auto frame = take<format::ListedFrame>(payload)) push(frame->name, frame->origin);
}

void ChunkFold::close_segment() {
  while (!stack_.empty()) pop(false);
  for (const auto& [token, name] : ranges_) leave(name, false);
  ranges_.clear();
}

}  // namespace tracewick::recorder
