#include "readers/wick/present.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "format/identity.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::wick {
namespace {

using format::Stream;
using format::take;
using format::Ticks;

/// Two, because the newest chunk may have only just been begun.
constexpr std::size_t kRecentChunks = 2;
/// Enough for a host that has issued a thousand calls more than its device has completed.
constexpr std::size_t kCollectiveChunks = 8;
/// Clock samples fill this many chunks in five hours, so a step stays visible for that long.
constexpr std::size_t kMilestoneChunks = 16;

/// The indices of a stream's newest chunks, by sequence: each open one and up to `most - 1` of
/// its predecessors.
std::map<std::uint64_t, std::size_t> newest_chunks(const ProcessFile& file,
                                                   const std::vector<std::uint32_t>& open,
                                                   Stream stream, std::size_t most) {
  std::map<std::uint64_t, std::size_t> found;
  for (std::uint32_t number : open) {
    std::uint64_t successor = ~std::uint64_t{0};
    for (std::size_t count = 0; number != 0 && count < most; ++count) {
      const format::ChunkHeader header = file.chunk_header(number - 1);
      if (header.stream != stream || header.sequence == 0 || header.sequence >= successor) break;
      successor = header.sequence;
      // Every chunk may be listed as open, and the chain behind each is the same.
      if (!found.try_emplace(successor, number - 1).second && most > kMilestoneChunks) break;
      number = header.previous;
    }
  }
  return found;
}

std::vector<std::uint32_t> open_chunks(const ProcessFile& file, const format::FileHeader& header) {
  std::vector<std::uint32_t> numbers;
  const std::size_t count = file.chunk_count();
  // A buffered file's header can run ahead of its chunks.
  const bool is_mapped = std::ranges::none_of(
      header.losses, [](const auto& loss) { return loss.kind.view() == "buffered_writes"; });
  if (is_mapped && header.open_chunks.state == format::OpenChunks::State::kComplete) {
    std::ranges::copy_if(header.open_chunks.numbers, std::back_inserter(numbers),
                         [&](std::uint32_t number) { return number != 0 && number <= count; });
    return numbers;
  }
  std::map<Stream, std::pair<std::uint64_t, std::uint32_t>> newest;
  for (std::uint32_t number = 1; number <= count; ++number) {
    const format::ChunkHeader chunk = file.chunk_header(number - 1);
    if (chunk.sequence == 0) continue;
    if (chunk.sealed == 0 || chunk.stream == Stream::kDefinitions) numbers.push_back(number);
    newest[chunk.stream] = std::max(newest[chunk.stream], {chunk.sequence, number});
  }
  for (const auto& [stream, chunk] : newest) numbers.push_back(chunk.second);
  return numbers;
}

struct Unfinished {
  format::NameId name = format::kUnnamed;
  Ticks start = 0;
  bool start_is_known = true;
};

struct Thread {
  format::Segment segment{};
  std::string name;
  std::vector<Unfinished> stack;
  std::map<std::uint64_t, Unfinished> ranges;  ///< By token.
};

/// Follows each thread through its last segment.
class Threads {
 public:
  void begin(Ticks delta, format::NameId name) {
    current_->stack.push_back({name, time_ += delta});
  }
  void end(Ticks delta) {
    time_ += delta;
    if (!current_->stack.empty()) current_->stack.pop_back();
  }
  void advance(Ticks delta) { time_ += delta; }

  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type == format::Segment::kType) {
      if (const auto segment = take<format::Segment>(payload)) open(*segment, payload);
    } else if (type == format::ThreadName::kType) {
      current_->name = trace::valid_utf8(payload);
    } else if (type == format::SetTime::kType) {
      time_ =
          std::max(time_, Ticks{take<format::SetTime>(payload).value_or(format::SetTime{}).time});
    } else if (type == format::WideBegin::kType) {
      const auto record = take<format::WideBegin>(payload).value_or(format::WideBegin{});
      current_->stack.push_back({record.name, time_, record.origin == format::Origin::kSeen});
    } else if (type == format::RangeBegin::kType || type == format::OpenRange::kType) {
      if (const auto range = take<format::RangeBegin>(payload)) {
        current_->ranges.try_emplace(std::uint64_t{range->token}, format::NameId{range->name},
                                     time_, type == format::RangeBegin::kType);
      }
    } else if (type == format::RangeEnd::kType) {
      const std::uint64_t token =
          take<format::RangeEnd>(payload).value_or(format::RangeEnd{}).token;
      if (current_->ranges.erase(token) == 0) ended_elsewhere_.insert(token);
    }
  }

  [[nodiscard]] Ticks last_event() const { return std::max(last_event_, time_); }

  std::map<std::uint32_t, Thread> finish() && {
    for (auto& [number, thread] : threads_) {
      std::erase_if(thread.ranges,
                    [this](const auto& range) { return ended_elsewhere_.contains(range.first); });
    }
    return std::move(threads_);
  }

 private:
  void open(const format::Segment& segment, std::string_view frames) {
    last_event_ = last_event();
    time_ = segment.time;
    Thread& thread = threads_[std::uint32_t{segment.thread}];
    current_ = segment.ordinal < thread.segment.ordinal ? &outdated_ : &thread;
    *current_ = {segment};
    current_->stack.resize(unknown_frames(segment, frames), {format::kUnnamed, 0, false});
    while (const auto frame = take<format::ListedFrame>(frames)) {
      current_->stack.push_back(
          {frame->name, frame->start, frame->origin == format::Origin::kSeen});
    }
  }

  std::map<std::uint32_t, Thread> threads_;
  Thread outdated_;
  Thread* current_ = &outdated_;
  std::unordered_set<std::uint64_t> ended_elsewhere_;
  Ticks time_ = 0;
  Ticks last_event_ = 0;
};

/// Decodes only the names that are asked for: a job that imports torch defines tens of thousands.
struct WantedNames : format::IgnoreRecords {
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type != format::Name::kType) {
      milestones.add(type, payload);
    } else if (const auto record = take<format::Name>(payload)) {
      const auto found = wanted.find(format::NameId{record->id});
      if (found != wanted.end()) found->second = decode_name(*record, payload);
    }
  }

  std::unordered_map<format::NameId, trace::Name> wanted;
  Milestones milestones;
};

class PresentPart : public trace::Part {
 public:
  PresentPart(const std::filesystem::path& path, const Placement& placement) {
    const ProcessFile file(path);
    const std::optional<format::FileHeader> header = file.header();
    if (!header) {
      losses.add("unreadable_files");
      return;
    }
    const trace::Nanos now = now_for(*header, placement);
    const std::vector<std::uint32_t> open = open_chunks(file, *header);
    Threads events;
    read(file, newest_chunks(file, open, Stream::kEvents, kRecentChunks), events);
    const Ticks last_event = events.last_event();
    const std::map<std::uint32_t, Thread> threads = std::move(events).finish();

    WantedNames sparse;
    const trace::Name unnamed{trace::Category::kFunction, "(unnamed)"};
    for (const auto& [number, thread] : threads) {
      for (const Unfinished& frame : thread.stack) sparse.wanted[frame.name] = unnamed;
      for (const auto& [token, range] : thread.ranges) sparse.wanted[range.name] = unnamed;
    }
    read(file, newest_chunks(file, open, Stream::kCollectives, kCollectiveChunks), sparse);
    read(file, newest_chunks(file, open, Stream::kMilestones, kMilestoneChunks), sparse);
    read(file, newest_chunks(file, open, Stream::kRequests, 1), sparse);
    for (const std::uint64_t number :
         {header->history_chunk, header->samples_chunk, header->stacks_chunk}) {
      if (number != 0 && number <= file.chunk_count())
        read(file, {{file.chunk_header(number - 1).sequence, number - 1}}, sparse);
    }
    for (const format::SampledStack& stack : sparse.milestones.sampled.stored_stacks()) {
      for (const format::SampledFrame& frame : stack.frames)
        sparse.wanted[static_cast<format::NameId>(frame.name)] = unnamed;
    }
    // List the chunks again, since the events may use names from a chunk begun meanwhile.
    const format::FileHeader latest = file.header().value_or(*header);
    const bool moved_on = latest.open_chunks.numbers != header->open_chunks.numbers;
    read(file,
         newest_chunks(file, moved_on ? open_chunks(file, latest) : open, Stream::kDefinitions,
                       file.chunk_count()),
         sparse);

    const ClockMap clock = sparse.milestones.take_clock(latest, placement.offset);
    const Ticks end = std::max({last_event, clock.last_sample(), sparse.milestones.last_time()});
    processes.push_back(describe_process(latest, placement, sparse.milestones, clock, end));
    trace::Process& process = processes.front();
    process.read_at = now;
    process.history.samples.stacks =
        sparse.milestones.sampled.stacks(clock, [&](format::NameId id) {
          return sparse.wanted.contains(id) ? sparse.wanted.at(id) : unnamed;
        });
    sparse.milestones.stall.describe(file, clock, placement.offset, process);
    process.history.stretches = {};  // Only some were read.
    process.history.mend(process.communication.groups.size());
    for (const format::LossCounter& loss : latest.losses) {
      losses.add_stored(loss.kind.view(), loss.count);
    }
    for (const auto& [number, thread] : threads) add_track(thread, sparse, clock);
  }

  void scan(const trace::Track& track, const trace::BatchSink& sink) const override {
    trace::Batcher batcher(sink);
    for (const trace::Slice& slice : slices_[track.id]) batcher.add(slice);
    batcher.flush();
  }

 private:
  template <typename Visitor>
  static void read(const ProcessFile& file, const std::map<std::uint64_t, std::size_t>& chunks,
                   Visitor& visitor) {
    const auto chunk = std::make_unique_for_overwrite<format::Chunk>();
    for (const auto& [sequence, index] : chunks) {
      if (file.read_chunk(index, *chunk) && chunk->header.sequence == sequence) {
        format::walk(chunk->units, visitor);
      }
    }
  }

  void add_track(const Thread& thread, const WantedNames& sparse, const ClockMap& clock) {
    trace::Process& process = processes.front();
    std::vector<trace::Slice> slices;
    const auto add = [&](const Unfinished& open) {
      const std::uint8_t clipped = open.start_is_known ? 0 : trace::flag::kClipped;
      slices.push_back({.start = std::min(clock(open.start), process.time.end),
                        .end = process.time.end,
                        .name = names.intern(sparse.wanted.at(open.name)),
                        .flags = static_cast<std::uint8_t>(trace::flag::kOpen | clipped)});
    };
    for (const Unfinished& frame : thread.stack) add(frame);
    for (const auto& [token, range] : thread.ranges) add(range);
    const auto& stacks = process.history.samples.stacks;
    if (slices.empty() &&
        std::ranges::count(stacks, thread.segment.tid, &trace::SampledStack::tid) == 0)
      return;
    std::ranges::stable_sort(slices, trace::comes_before);
    process.tracks.push_back({.id = static_cast<std::uint32_t>(slices_.size()),
                              .tid = thread.segment.tid,
                              .name = thread.name});
    slices_.push_back(std::move(slices));
  }

  std::vector<std::vector<trace::Slice>> slices_;
};

}  // namespace

std::unique_ptr<trace::Part> open_present(const std::filesystem::path& path,
                                          const Placement& placement) {
  return std::make_unique<PresentPart>(path, placement);
}

}  // namespace tracewick::readers::wick
