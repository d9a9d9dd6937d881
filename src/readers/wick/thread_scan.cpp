#include "readers/wick/thread_scan.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

namespace tracewick::readers::wick {
namespace {

using format::take;
using trace::Nanos;
namespace flag = trace::flag;

std::uint8_t flags_for(format::Origin origin) {
  if (origin == format::Origin::kSeen) return 0;
  if (origin == format::Origin::kResumed) return flag::kContinued;
  return origin == format::Origin::kInherited ? flag::kClipped | flag::kInherited : flag::kClipped;
}

/// Decodes a segment into one batch. A begin adds a row, and its end fills the row in.
class ThreadScan {
 public:
  ThreadScan(const ScanContext& context, const ThreadIndex& thread, const trace::BatchSink& sink)
      : context_(context),
        sink_(sink),
        segments_(thread.segments),
        past_(thread.past_slices),
        nanos_(context.clock) {}

  [[gnu::flatten]] std::uint64_t run() {
    std::uint64_t lost = 0;
    const auto chunk = std::make_unique_for_overwrite<format::Chunk>();
    for (; current_ < segments_.size(); ++current_) {
      const SegmentIndex& segment = segments_[current_];
      if (!context_.file.read_chunk(segment.chunk, *chunk) ||
          chunk->header.sequence != segment.sequence) {
        ++lost;
        delivered_depth_ = delivered_of(segment.entry_depth - segment.inherited_ends.size());
        continue;
      }
      const std::size_t units = segment.end_unit - segment.first_unit;
      rows_ = 0;
      batch_.resize(units / 2);  // No record that makes a row is shorter.
      format::walk(std::span(chunk->units).subspan(segment.first_unit, units), *this);
      close_from_later_segments();
      deliver();
    }
    rows_ = 0;
    deliver_with_past_slices(trace::kAllTime.end);
    return lost;
  }

  void begin(Ticks delta, format::NameId name) {
    time_ += delta;
    open_frames_.push_back({add_row(name, 0), time_});
  }

  void end(Ticks delta) {
    time_ += delta;
    if (open_frames_.empty()) {
      if (inherited_depth_ != 0) --inherited_depth_;
      return;
    }
    close(open_frames_.back(), time_);
    open_frames_.pop_back();
  }

  void advance(Ticks delta) { time_ += delta; }
  [[gnu::noinline]] void typed(unsigned type, std::string_view payload, std::size_t offset);

 private:
  struct OpenFrame {
    std::size_t row;
    Ticks start;
  };

  std::size_t add_row(format::NameId name, std::uint8_t flags) {
    const Nanos now = nanos_(time_);
    batch_.set(rows_, {.start = now, .end = now, .name = context_.ids[name], .flags = flags});
    return rows_++;
  }

  void close(const OpenFrame& frame, Ticks end) {
    batch_.ends[frame.row] = std::max(batch_.starts[frame.row], nanos_(end));
    if (end - frame.start < context_.min_duration) [[unlikely]] {
      const trace::Category category = context_.names.category(batch_.names[frame.row]);
      const bool filtered =
          category == trace::Category::kFunction || category == trace::Category::kOperator;
      const bool is_whole = (batch_.flags[frame.row] & flag::kClipped) == 0;
      if (filtered && is_whole) left_out_.push_back(frame.row);
    }
  }

  /// Closes a frame whose end is not in the file. `min_duration` does not apply to it.
  void cut_off(const OpenFrame& frame, Ticks end, std::uint8_t reason) {
    batch_.flags[frame.row] |= reason;
    batch_.ends[frame.row] = std::max(batch_.starts[frame.row], nanos_(end));
  }

  [[nodiscard]] bool follows_gap() const {
    return current_ == 0 || !segments_[current_].continues(segments_[current_ - 1]);
  }

  /// How many of the current segment's `depth` outermost frames an earlier one has delivered.
  [[nodiscard]] std::size_t delivered_of(std::size_t depth) const {
    return follows_gap() ? 0 : std::min(delivered_depth_, depth);
  }

  /// `segment` must be the last of a run of segments that continue each other.
  [[nodiscard]] bool is_followed_by_gap(std::size_t segment) const {
    return segment + 1 < segments_.size() || segments_[segment].kept;
  }

  void describe(std::size_t row, unsigned type, std::string_view payload);
  void open_segment(const format::Segment& segment, std::string_view frames);
  void close_ranges();
  [[gnu::noinline]] void close_from_later_segments();
  [[gnu::noinline]] void deliver();
  [[gnu::noinline]] void deliver_with_past_slices(Nanos until);

  const ScanContext& context_;
  const trace::BatchSink& sink_;
  std::span<const SegmentIndex> segments_;
  std::span<const format::PastSlice> past_;
  std::size_t current_ = 0;
  ClockMap::Cursor nanos_;
  Ticks time_ = 0;

  trace::SliceBatch batch_;
  std::size_t rows_ = 0;
  std::size_t inherited_depth_ = 0;         ///< Frames below `open_frames_`, delivered earlier.
  std::size_t delivered_depth_ = SIZE_MAX;  ///< Lowered if a segment is overwritten mid-read.
  std::vector<OpenFrame> open_frames_;
  std::unordered_map<std::uint64_t, std::size_t> open_ranges_;
  std::vector<std::size_t> left_out_;
};

void ThreadScan::typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
  switch (type) {
    case format::Segment::kType:
      if (const auto segment = take<format::Segment>(payload)) open_segment(*segment, payload);
      break;
    case format::SetTime::kType:
      if (const auto record = take<format::SetTime>(payload))
        time_ = std::max(time_, Ticks{record->time});
      break;
    case format::WideBegin::kType: {
      const auto record = take<format::WideBegin>(payload).value_or(format::WideBegin{});
      open_frames_.push_back({add_row(record.name, flags_for(record.origin)), time_});
      break;
    }
    case format::RangeBegin::kType:
      if (const auto range = take<format::RangeBegin>(payload)) {
        open_ranges_[std::uint64_t{range->token}] = add_row(range->name, 0);
      }
      break;
    case format::OpenRange::kType:
      if (const auto range = take<format::OpenRange>(payload); range && follows_gap()) {
        open_ranges_[std::uint64_t{range->token}] = add_row(range->name, flag::kClipped);
      }
      break;
    case format::RangeEnd::kType:
      if (const auto range = take<format::RangeEnd>(payload)) {
        const auto open = open_ranges_.extract(std::uint64_t{range->token});
        if (open)
          batch_.ends[open.mapped()] = std::max(batch_.starts[open.mapped()], nanos_(time_));
      }
      break;
    case format::Instant::kType:
      if (const auto instant = take<format::Instant>(payload))
        add_row(instant->name, flag::kInstant);
      break;
    case format::Counter::kType:
      if (const auto counter = take<format::Counter>(payload)) {
        batch_.links[add_row(counter->name, flag::kInstant)] =
            std::bit_cast<std::uint64_t>(double{counter->value});
      }
      break;
    default:
      if (!open_frames_.empty()) describe(open_frames_.back().row, type, payload);
  }
}

void ThreadScan::describe(std::size_t row, unsigned type, std::string_view payload) {
  const auto& index = context_.index;
  if (type == format::Sequence::kType) {
    if (const auto record = take<format::Sequence>(payload))
      batch_.links[row] = trace::link_of_sequence(record->number);
  } else if (type == format::ModuleCall::kType) {
    const format::NameId path =
        take<format::ModuleCall>(payload).value_or(format::ModuleCall{}).path;
    if (const auto found = index.modules.find(path); found != index.modules.end())
      batch_.details[row] = found->second;
  } else if (type == format::Inputs::kType || type == format::InputsWithValues::kType) {
    if (const auto found = index.inputs.find(payload); found != index.inputs.end())
      batch_.details[row] = found->second;
  }
}

/// After a gap, the stack becomes slices that start here: what they did before is not known.
void ThreadScan::open_segment(const format::Segment& segment, std::string_view frames) {
  time_ = std::max(time_, Ticks{segment.time});
  inherited_depth_ = segment.depth;
  const std::size_t wanted = segment.depth - delivered_of(segment.depth);
  delivered_depth_ = SIZE_MAX;
  if (wanted == 0) return;
  const std::size_t stored = frames.size() / sizeof(format::ListedFrame);
  const std::size_t listed = std::min(stored, wanted);
  const std::size_t unknown = std::min(wanted - listed, unknown_frames(segment, frames));
  frames.remove_prefix((stored - listed) * sizeof(format::ListedFrame));
  inherited_depth_ -= listed + unknown;
  batch_.resize(batch_.size() + unknown);
  for (std::size_t at = 0; at < unknown + listed; ++at) {
    const format::ListedFrame frame =
        at < unknown ? format::ListedFrame{}
                     : take<format::ListedFrame>(frames).value_or(format::ListedFrame{});
    open_frames_.push_back({add_row(frame.name, flag::kClipped | flags_for(frame.origin)), time_});
  }
}

void ThreadScan::close_from_later_segments() {
  const SegmentIndex& segment = segments_[current_];
  for (; !open_frames_.empty(); open_frames_.pop_back()) {
    const OpenFrame& frame = open_frames_.back();
    const std::size_t position = segment.exit_depth - inherited_depth_ - open_frames_.size();
    if (position < segment.later_ends.size()) {
      close(frame, segment.later_ends[position]);
    } else if (is_followed_by_gap(segment.last_connected)) {
      cut_off(frame, segments_[segment.last_connected].end, flag::kContinued);
    } else {
      cut_off(frame, context_.process_end, flag::kOpen);
    }
  }
  close_ranges();
}

void ThreadScan::close_ranges() {
  if (open_ranges_.empty()) return;
  const std::size_t last_connected = segments_[current_].last_connected;
  for (const auto& [token, row] : open_ranges_) {
    const auto found = context_.index.range_ends.find(token);
    const bool open = found == context_.index.range_ends.end();
    Ticks end = open ? context_.process_end : std::min(found->second, context_.process_end);
    if (is_followed_by_gap(last_connected) && end > segments_[last_connected].end) {
      batch_.flags[row] |= flag::kContinued;
      end = segments_[last_connected].end;
    } else if (open) {
      batch_.flags[row] |= flag::kOpen;
    }
    batch_.ends[row] = std::max(batch_.starts[row], nanos_(end));
  }
  open_ranges_.clear();
}

void ThreadScan::deliver() {
  const std::span names = std::span(batch_.names).first(rows_);
  if (const trace::NameId calibration = context_.ids.calibration();
      std::ranges::count(names, calibration) != 0) [[unlikely]] {
    for (std::size_t row = 0; row < rows_; ++row) {
      if (names[row] == calibration) left_out_.push_back(row);
    }
  }
  if (!left_out_.empty()) {
    std::ranges::sort(left_out_);
    std::size_t kept = 0;
    for (std::size_t row = 0; row < rows_; ++row) {
      if (!std::ranges::binary_search(left_out_, row)) batch_.set(kept++, batch_[row]);
    }
    rows_ = kept;
    left_out_.clear();
  }
  if (rows_ == 0) return;
  if (!past_.empty()) return deliver_with_past_slices(batch_.starts[rows_ - 1]);
  batch_.resize(rows_);
  sink_(batch_);
}

/// Merges the batch with the past slices that start before `until`.
void ThreadScan::deliver_with_past_slices(Nanos until) {
  trace::Batcher merged(sink_);
  const auto add_past_before = [&](Nanos time) {
    for (; !past_.empty() && nanos_(past_.front().start) < time; past_ = past_.subspan(1)) {
      const Nanos start = nanos_(past_.front().start);
      merged.add(
          {start, std::max(start, nanos_(past_.front().end)), context_.ids[past_.front().name]});
    }
  };
  for (std::size_t row = 0; row < rows_; ++row) {
    add_past_before(batch_.starts[row]);
    merged.add(batch_[row]);
  }
  add_past_before(until);
  merged.flush();
}

}  // namespace

std::uint64_t scan_thread(const ScanContext& context, const ThreadIndex& thread,
                          const trace::BatchSink& sink) {
  return ThreadScan(context, thread, sink).run();
}

}  // namespace tracewick::readers::wick
