#include "recorder/chunk_fold.hpp"

#include <algorithm>

namespace tracewick::recorder {

using format::NameId;
using format::Origin;
using format::take;
using format::Ticks;

/// Once the ring is full every event passes through here, so this is kept to what fits in
/// registers, and is copied for the unusual records rather than have its address taken.
class ChunkFold::Walker {
 public:
  explicit Walker(ChunkFold& fold) : fold_(&fold) { make_room_for(0); }

  void advance(Ticks delta) {
    time_ += delta;
    top_->self += delta;
  }
  void begin(Ticks delta, NameId name) {
    advance(delta);
    enter(name);
    *++top_ = {name, false, 0};
  }
  void end(Ticks delta) {
    advance(delta);
    if (top_ != bottom_) pop(true);
  }
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    *this = after_typed(*this, type, payload);
  }

  void close_segment() {
    while (top_ != bottom_) pop(false);
    for (const auto& [token, name] : fold_->ranges_) leave(name, false);
    fold_->ranges_.clear();
  }

 private:
  /// For a stack this deep, and all that one chunk can put on top of it.
  void make_room_for(std::size_t depth) {
    std::vector<Frame>& frames = fold_->frames_;
    frames.resize(std::max(frames.size(), 1 + depth + (format::kChunkUnits / 2)));
    top_ = bottom_ = frames.data();
  }

  Sum& sum_of(NameId name) {
    if (name >= fold_->sums_.size() || !fold_->sums_[name].touched) [[unlikely]] {
      fold_->touch(name);
    }
    return fold_->sums_[name];
  }

  // Whether a call is its name's outermost is hard to predict, so these two do not branch on it.
  void enter(NameId name) {
    Sum& sum = sum_of(name);
    sum.totals.total -= time_ * static_cast<Ticks>(sum.depth++ == 0);
  }
  void leave(NameId name, bool has_ended) {
    Sum& sum = fold_->sums_[name];
    sum.totals.calls += has_ended ? 1 : 0;
    sum.totals.total += time_ * static_cast<Ticks>(--sum.depth == 0);
  }

  void push(NameId name, Origin origin) {
    const bool inherited = origin == Origin::kInherited;
    inherited ? static_cast<void>(sum_of(name)) : enter(name);
    *++top_ = {name, inherited, 0};
  }

  void pop(bool has_ended) {
    const Frame frame = *top_--;
    format::NameTotals& totals = fold_->sums_[frame.name].totals;
    totals.self += frame.self;
    if (frame.inherited) [[unlikely]] {
      // The parent counts the call itself; the child adds only what it did there.
      totals.total += frame.self;
    } else {
      leave(frame.name, has_ended);
    }
  }

  void open_segment(std::string_view payload) {
    const auto segment = take<format::Segment>(payload).value_or(format::Segment{});
    time_ = segment.time;
    make_room_for(segment.depth);
    const std::size_t listed = payload.size() / sizeof(format::ListedFrame);
    for (std::size_t depth = listed; depth < segment.depth; ++depth) {
      push(format::kUnnamed, Origin::kSeen);
    }
    while (const auto frame = take<format::ListedFrame>(payload)) push(frame->name, frame->origin);
  }

  [[gnu::noinline]] static Walker after_typed(Walker walker, unsigned type,
                                              std::string_view payload) {
    auto& ranges = walker.fold_->ranges_;
    if (type == format::Segment::kType) {
      walker.close_segment();
      walker.open_segment(payload);
    } else if (type == format::SetTime::kType) {
      const Ticks time = take<format::SetTime>(payload).value_or(format::SetTime{}).time;
      walker.advance(std::max(time, walker.time_) - walker.time_);
    } else if (type == format::WideBegin::kType) {
      const auto record = take<format::WideBegin>(payload).value_or(format::WideBegin{});
      walker.push(record.name, record.origin);
    } else if (type == format::RangeBegin::kType || type == format::OpenRange::kType) {
      const auto range = take<format::RangeBegin>(payload).value_or(format::RangeBegin{});
      if (ranges.emplace(std::uint64_t{range.token}, NameId{range.name}).second) {
        walker.enter(range.name);
      }
    } else if (type == format::RangeEnd::kType) {
      const auto token = take<format::RangeEnd>(payload).value_or(format::RangeEnd{}).token;
      if (const auto range = ranges.extract(token)) walker.leave(range.mapped(), true);
    } else if (type == format::PastSlice::kType) {
      ++walker.fold_->left_out_;
    }
    return walker;
  }

  ChunkFold* fold_;
  Frame* bottom_ = nullptr;
  Frame* top_ = nullptr;
  Ticks time_ = 0;
};

[[gnu::noinline]] void ChunkFold::touch(NameId name) {
  if (name >= sums_.size()) sums_.resize(std::size_t{name} + 1);
  touched_.push_back(name);
  sums_[name].touched = true;
}

[[gnu::flatten]] void ChunkFold::fold(const format::Chunk& chunk) {
  for (const NameId name : touched_) sums_[name] = {};
  touched_.clear();
  left_out_ = 0;
  Walker walker(*this);
  format::walk(chunk.units, walker);
  walker.close_segment();
}

}  // namespace tracewick::recorder
