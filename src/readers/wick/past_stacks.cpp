#include "readers/wick/past_stacks.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "format/codec.hpp"

namespace tracewick::readers::wick {
namespace {

/// Replays one thread's segments in a chunk, up to the stack's `time`.
class StackReplay {
 public:
  StackReplay(const ClockMap& clock, PastStack& stack) : clock_(clock), stack_(stack) {}

  void begin(format::Ticks delta, format::NameId name) {
    if (is_due(delta)) stack_.frames.push_back(name);
  }
  void end(format::Ticks delta) {
    if (is_due(delta) && !stack_.frames.empty()) stack_.frames.pop_back();
  }
  void advance(format::Ticks delta) { time_ += delta; }

  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type == format::Segment::kType) {
      if (const auto segment = format::take<format::Segment>(payload)) open(*segment, payload);
    } else if (type == format::SetTime::kType) {
      if (const auto set = format::take<format::SetTime>(payload))
        time_ = std::max(time_, format::Ticks{set->time});
    } else if (type == format::WideBegin::kType) {
      if (const auto wide = format::take<format::WideBegin>(payload)) begin(0, wide->name);
    }
  }

  /// Whether one of the thread's segments began by that time.
  [[nodiscard]] bool has_answer() const { return has_answer_; }

 private:
  bool is_due(format::Ticks delta) {
    time_ += delta;
    return is_following_ = is_following_ && clock_(time_) <= stack_.time;
  }

  void open(const format::Segment& segment, std::string_view frames) {
    time_ = segment.time;
    is_following_ = std::cmp_equal(std::uint32_t{segment.tid}, stack_.tid);
    if (!is_due(0)) return;
    has_answer_ = true;
    stack_.frames.clear();
    while (const auto frame = format::take<format::ListedFrame>(frames))
      stack_.frames.push_back(format::NameId{frame->name});
  }

  const ClockMap& clock_;
  PastStack& stack_;
  format::Ticks time_ = 0;
  bool is_following_ = false;
  bool has_answer_ = false;
};

}  // namespace

void find_past_stacks(const ProcessFile& file, const ClockMap& clock, std::span<PastStack> stacks) {
  // Bounds the search for a thread without events. A launch that still waits for its GPU is recent.
  constexpr std::size_t kMostChunks = 512;
  std::map<std::uint64_t, std::size_t, std::greater<>> newest_first;
  for (std::size_t index = file.chunk_count(); index-- > 0;) {
    const format::ChunkHeader header = file.chunk_header(index);
    if (header.stream == format::Stream::kEvents && header.sequence != 0)
      newest_first[header.sequence] = index;
  }
  std::vector<PastStack*> wanted;
  for (PastStack& stack : stacks) {
    if (stack.tid != 0) wanted.push_back(&stack);
  }
  const auto chunk = std::make_unique_for_overwrite<format::Chunk>();
  std::size_t count = 0;
  for (const auto& [sequence, index] : newest_first) {
    if (wanted.empty() || ++count > kMostChunks) return;
    if (!file.read_chunk(index, *chunk) || chunk->header.sequence != sequence) continue;
    std::erase_if(wanted, [&](PastStack* stack) {
      StackReplay replay(clock, *stack);
      format::walk(chunk->units, replay);
      return replay.has_answer();
    });
  }
}

}  // namespace tracewick::readers::wick
