#include "recorder/chunk_fold.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::recorder {

using format::NameId;
using format::Origin;
using format::take;
using format::Ticks;

/// Once the ring is full, every event passes through the walker. So its state must fit in
/// registers, and the functions for unusual records take a copy of it, not its address.
template <bool kWatchesForCuts>
class ChunkFold::Walker {
 public:
  explicit Walker(ChunkFold& fold) : fold_(&fold), by_name_(fold.by_name_) { make_room_for(0); }

  void advance(Ticks delta) {
    time_ += delta;
    self_ += delta;
    if (kWatchesForCuts && time_ > fold_->cut_) [[unlikely]] {
      *this = after_cuts(*this);
    }
  }
  void begin(Ticks delta, NameId name) {
    advance(delta);
    Sum& sum = sum_of(name);
    top_->sum->cost_of_callees += sum.half_price;
    cost_ += sum.half_price;
    push(sum);
    cost_ += sum.half_price;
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
    for (const auto& [token, sum] : fold_->ranges_) leave(*sum, false);
    fold_->ranges_.clear();
    fold_->end_piece(time_);
  }

  Sum& sum_of(NameId name) {
    if (name < by_name_.size() && by_name_[name] != nullptr) [[likely]]
      return *by_name_[name];
    Sum& sum = fold_->touch(name);
    by_name_ = fold_->by_name_;
    return sum;
  }

 private:
  /// Makes room for a stack of this depth, plus all the frames that one chunk can push.
  void make_room_for(std::size_t depth) {
    std::vector<Frame>& frames = fold_->frames_;
    frames.resize(std::max(frames.size(), 1 + depth + (format::kChunkUnits / 2)));
    top_ = bottom_ = frames.data();
    top_->sum = &fold_->outside_;
  }

  void enter(Sum& sum) const {
    if (sum.depth++ != 0) return;
    sum.totals.total -= time_;
    sum.total_cost -= cost_;
  }
  void leave(Sum& sum, bool has_ended) const {
    sum.totals.calls += has_ended ? 1 : 0;
    if (--sum.depth != 0) return;
    sum.totals.total += time_;
    sum.total_cost += cost_;
  }

  void push(Sum& sum, bool counts = true) {
    enter(sum);
    *++top_ = {&sum, std::exchange(self_, 0), counts};
  }
  void push(NameId name, Origin origin) {
    push(origin == Origin::kInherited ? fold_->inherited_[name] : sum_of(name),
         origin != Origin::kResumed);
  }
  void pop(bool has_ended) {
    // A copy would be one wide load, which stalls behind the narrow stores of `push`.
    const Frame& frame = *top_--;
    frame.sum->totals.self += std::exchange(self_, frame.callers_self);
    leave(*frame.sum, has_ended && frame.counts);
  }

  void open_segment(std::string_view payload) {
    const auto segment = take<format::Segment>(payload).value_or(format::Segment{});
    time_ = fold_->piece_start_ = segment.time;
    fold_->tid_ = segment.tid;
    fold_->cut_ = fold_->pieces_->cut_after(time_);
    make_room_for(segment.depth);
    const std::size_t listed = payload.size() / sizeof(format::ListedFrame);
    for (std::size_t depth = listed; depth < segment.depth; ++depth) {
      push(sum_of(format::kUnnamed));
    }
    while (const auto frame = take<format::ListedFrame>(payload)) {
      push(frame->name, frame->origin);
    }
  }

  [[gnu::noinline]] static Walker after_cuts(Walker walker) {
    Ticks& cut = walker.fold_->cut_;
    while (walker.time_ > cut) {
      Ticks self = walker.self_ - (walker.time_ - cut);
      walker.self_ -= self;
      for (Frame* frame = walker.top_; frame != walker.bottom_; --frame) {
        frame->sum->totals.self += std::exchange(self, std::exchange(frame->callers_self, 0));
      }
      cut = walker.fold_->end_piece(cut);
    }
    return walker;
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
      record.origin == Origin::kSeen ? walker.begin(0, record.name)
                                     : walker.push(record.name, record.origin);
    } else if (type == format::RangeBegin::kType || type == format::OpenRange::kType) {
      const auto range = take<format::RangeBegin>(payload).value_or(format::RangeBegin{});
      Sum& sum = walker.sum_of(range.name);
      if (ranges.emplace(std::uint64_t{range.token}, &sum).second) walker.enter(sum);
    } else if (type == format::RangeEnd::kType) {
      const auto token = take<format::RangeEnd>(payload).value_or(format::RangeEnd{}).token;
      if (const auto range = ranges.extract(token)) walker.leave(*range.mapped(), true);
    }
    return walker;
  }

  ChunkFold* fold_;
  std::span<Sum* const> by_name_;  ///< A view of the fold's table. Only `touch` reallocates it.
  Frame* bottom_ = nullptr;
  Frame* top_ = nullptr;
  Ticks time_ = 0;
  Ticks cost_ = 0;
  Ticks self_ = 0;  ///< The innermost frame's self time so far.
};

[[gnu::noinline]] ChunkFold::Sum& ChunkFold::touch(NameId name) {
  if (name >= by_name_.size()) by_name_.resize(std::size_t{name} + 1);
  if (touched_.size() == sums_.size()) sums_.emplace_back();
  Sum& sum = sums_[touched_.size()] = {};
  sum.half_price = static_cast<std::uint32_t>(pieces_->price_of(name) * kCostScale / 2);
  touched_.push_back(name);
  return *(by_name_[name] = &sum);
}

format::NameTotals ChunkFold::cost_of(NameId id) const {
  const Sum& sum = *by_name_[id];
  return {0, sum.total_cost / kCostScale,
          (sum.cost_of_callees + (sum.totals.calls * sum.half_price)) / kCostScale};
}

[[gnu::noinline]] Ticks ChunkFold::end_piece(Ticks time) {
  shares_.clear();
  for (const NameId name : touched_) {
    Sum& sum = *by_name_[name];
    format::NameTotals now = sum.totals;
    if (sum.depth != 0) now.total += time;
    const format::NameTotals before = std::exchange(sum.in_pieces, now);
    if (now.total == before.total && now.calls == before.calls) continue;
    shares_.push_back(
        {name, {now.calls - before.calls, now.total - before.total, now.self - before.self}});
  }
  if (!shares_.empty()) pieces_->take(tid_, piece_start_, shares_);
  piece_start_ = time;
  return pieces_->cut_after(time);
}

template <bool kWatchesForCuts>
[[gnu::flatten, gnu::noinline]] void ChunkFold::walk(const format::Chunk& chunk) {
  Walker<kWatchesForCuts> walker(*this);
  format::walk(chunk.units, walker);
  walker.close_segment();
  // The parent counts the call itself; the child adds only what it did there.
  for (const auto& [name, sum] : inherited_) {
    format::NameTotals& totals = walker.sum_of(name).totals;
    totals.total += sum.totals.self;
    totals.self += sum.totals.self;
  }
}

void ChunkFold::fold(const format::Chunk& chunk, Ticks end, Pieces& pieces) {
  pieces_ = &pieces;
  for (const NameId name : touched_) by_name_[name] = nullptr;
  touched_.clear();
  inherited_.clear();
  std::string_view first = format::bytes_of(chunk.units).substr(2 * sizeof(format::Unit));
  const Ticks start = take<format::Segment>(first).value_or(format::Segment{}).time;
  // A long job's rows are far longer than a chunk, so most chunks need no check for a cut.
  pieces.cut_after(start) >= end ? walk<false>(chunk) : walk<true>(chunk);
}

}  // namespace tracewick::recorder
