#include "readers/wick/event_index.hpp"

#include <algorithm>
#include <memory>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "format/notes.hpp"
#include "readers/wick/clock_map.hpp"

namespace tracewick::readers::wick {
namespace {

using format::take;

/// Hands each inherited end to the segment that began its frame, or that listed it after a gap.
void connect(std::vector<SegmentIndex>& segments) {
  struct Debt {
    SegmentIndex* segment;
    std::size_t frames;
  };
  std::vector<Debt> stack;
  for (std::size_t at = 0; at < segments.size(); ++at) {
    SegmentIndex& segment = segments[at];
    std::size_t own_frames = segment.exit_depth;
    if (at != 0 && segment.continues(segments[at - 1])) {
      for (const Ticks end : segment.inherited_ends) {
        stack.back().segment->later_ends.push_back(end);
        if (--stack.back().frames == 0) stack.pop_back();
      }
      own_frames -= segment.entry_depth - segment.inherited_ends.size();
    } else {
      stack.clear();
    }
    if (own_frames != 0) stack.push_back({&segment, own_frames});
  }
  for (std::size_t at = segments.size(); at-- > 0;) {
    const bool goes_on = at + 1 < segments.size() && segments[at + 1].continues(segments[at]);
    segments[at].last_connected = goes_on ? segments[at + 1].last_connected : at;
  }
}

/// The latest time that a scan can reach. A scan never goes back in time, so it delays a segment
/// that starts before the previous one ended.
Ticks latest_scanned(const std::vector<SegmentIndex>& segments) {
  Ticks reached = 0;
  for (const SegmentIndex& segment : segments) {
    reached = std::max(reached, segment.start) + (segment.end - segment.start);
    reached = std::min(reached, 2 * kLatestTicks);
  }
  return reached;
}

class Indexer {
 public:
  explicit Indexer(trace::Losses& losses) : losses_(losses) {}

  void add_chunk(std::size_t index, const format::Chunk& chunk) {
    chunk_ = index;
    sequence_ = chunk.header.sequence;
    kept_ = chunk.header.kept != 0;
    const std::size_t used = format::walk(chunk.units, *this);
    close_segment(used);
    if (is_walk_cut_short(chunk, used)) losses_.add("damaged_chunks");
  }

  EventIndex finish() &&;

  void begin(Ticks delta, format::NameId /*name*/) {
    time_ += delta;
    ++own_depth_;
  }
  void end(Ticks delta) {
    time_ += delta;
    if (own_depth_ != 0) {
      --own_depth_;
    } else if (segment_.inherited_ends.size() < segment_.entry_depth) {
      segment_.inherited_ends.push_back(time_);
    }
  }
  void advance(Ticks delta) { time_ += delta; }
  void typed(unsigned type, std::string_view payload, std::size_t offset);

 private:
  void open_segment(const format::Segment& record, std::string_view frames, std::size_t offset);
  void close_segment(std::size_t offset);

  trace::Losses& losses_;
  EventIndex index_;
  std::map<std::uint32_t, ThreadIndex> threads_;
  std::map<std::uint32_t, std::vector<format::PastSlice>> past_by_tid_;

  std::size_t chunk_ = 0;
  std::uint64_t sequence_ = 0;
  bool kept_ = false;
  ThreadIndex* thread_ = nullptr;
  SegmentIndex segment_;
  Ticks time_ = 0;
  bool time_is_damaged_ = false;
  std::size_t own_depth_ = 0;
  std::unordered_set<std::uint64_t> own_ranges_;
};

void Indexer::typed(unsigned type, std::string_view payload, std::size_t offset) {
  switch (type) {
    case format::Segment::kType:
      close_segment(offset);
      if (const auto record = take<format::Segment>(payload))
        open_segment(*record, payload, offset);
      break;
    case format::ThreadName::kType:
      if (thread_ == nullptr || segment_.ordinal < thread_->name_ordinal) break;
      thread_->name = payload;
      thread_->name_ordinal = segment_.ordinal;
      break;
    case format::SetTime::kType:
      if (const auto record = take<format::SetTime>(payload))
        time_ = std::max(time_, Ticks{record->time});
      time_is_damaged_ = time_is_damaged_ || time_ > kLatestTicks;
      break;
    case format::WideBegin::kType:
      ++own_depth_;
      break;
    case format::RangeBegin::kType:
      if (const auto range = take<format::RangeBegin>(payload))
        own_ranges_.emplace(std::uint64_t{range->token});
      break;
    case format::RangeEnd::kType:
      if (const auto range = take<format::RangeEnd>(payload)) {
        const std::uint64_t token = range->token;
        if (own_ranges_.erase(token) == 0) index_.range_ends[token] = time_;
      }
      break;
    case format::ModuleCall::kType:
      if (const auto call = take<format::ModuleCall>(payload))
        index_.modules[format::NameId{call->path}];
      break;
    case format::Inputs::kType:
    case format::InputsWithValues::kType:
      if (!index_.inputs.contains(payload)) index_.inputs.emplace(payload, trace::kNoDetail);
      break;
    case format::PastSlice::kType:
      if (const auto slice = take<format::PastSlice>(payload)) {
        past_by_tid_[std::uint32_t{slice->tid}].push_back(*slice);
      }
      break;
    case format::SliceNotes::kType:
    case format::InstantNotes::kType:
    case format::TaskTurn::kType:
      if (thread_ != nullptr) thread_->has_notes = true;
      break;
    case format::OpenRange::kType:
    case format::Sequence::kType:
    case format::Instant::kType:
    case format::Counter::kType:
      break;
    default:
      losses_.add("unknown_records");
  }
}

void Indexer::open_segment(const format::Segment& record, std::string_view frames,
                           std::size_t offset) {
  thread_ = &threads_[std::uint32_t{record.thread}];
  thread_->tid = record.tid;
  if (record.ordinal >= thread_->last_ordinal) {
    thread_->last_ordinal = record.ordinal;
    thread_->last_frames = frames;
  }
  segment_ = {.chunk = chunk_,
              .sequence = sequence_,
              .first_unit = offset,
              .ordinal = record.ordinal,
              .kept = kept_,
              .start = record.time,
              .entry_depth = record.depth};
  time_ = record.time;
  time_is_damaged_ = time_ > kLatestTicks;
  own_depth_ = 0;
  own_ranges_ = decltype(own_ranges_)();  // `clear` is slow if the set was ever large.
}

void Indexer::close_segment(std::size_t offset) {
  if (thread_ == nullptr) {
    if (offset != 0) losses_.add("damaged_chunks");
    return;
  }
  if (time_is_damaged_) {
    thread_ = nullptr;
    return losses_.add("damaged_chunks");
  }
  segment_.end_unit = offset;
  segment_.end = time_;
  segment_.exit_depth = segment_.entry_depth - segment_.inherited_ends.size() + own_depth_;
  std::exchange(thread_, nullptr)->segments.push_back(std::exchange(segment_, {}));
}

EventIndex Indexer::finish() && {
  for (auto& [number, thread] : threads_) {
    std::ranges::sort(thread.segments, {}, &SegmentIndex::ordinal);
    connect(thread.segments);
    index_.last_event = std::max(index_.last_event, latest_scanned(thread.segments));
    index_.by_tid[thread.tid].push_back(index_.threads.size());
    index_.threads.push_back(std::move(thread));
  }
  for (auto& [tid, slices] : past_by_tid_) {
    std::vector<std::uint32_t>& owners = index_.by_tid[tid];
    if (owners.empty()) {
      owners.push_back(index_.threads.size());
      index_.threads.push_back({.tid = tid});
    }
    for (const format::PastSlice& slice : slices) {
      index_.last_event = std::max({index_.last_event, Ticks{slice.start}, Ticks{slice.end}});
    }
    std::ranges::stable_sort(slices, {}, [](const format::PastSlice& slice) {
      return std::pair(Ticks{slice.start}, ~slice.end);
    });
    index_.threads[owners.front()].past_slices = std::move(slices);
  }
  return std::move(index_);
}

}  // namespace

EventIndex index_events(const ProcessFile& file, trace::Losses& losses, trace::Progress& progress) {
  Indexer indexer(losses);
  const auto chunk = std::make_unique<format::Chunk>();
  const std::size_t count = file.chunk_count();
  for (std::size_t index = 0; index < count; ++index) {
    progress.advance(format::kChunkBytes);
    const bool steady = file.read_chunk(index, *chunk);
    // The recorder itself counts a chunk that it overwrites under us.
    if (steady && chunk->header.stream == format::Stream::kEvents && chunk->header.sequence != 0) {
      indexer.add_chunk(index, *chunk);
    }
  }
  return std::move(indexer).finish();
}

}  // namespace tracewick::readers::wick
