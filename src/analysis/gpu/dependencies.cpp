#include "analysis/gpu/dependencies.hpp"

#include <algorithm>

namespace tracewick::analysis::gpu {
namespace {

const Work* later_ending(const Work* left, const Work* right) {
  if (left == nullptr || right == nullptr) return left == nullptr ? right : left;
  return right->time.end > left->time.end ? right : left;
}

template <typename Item>
const Item* with_link(const std::vector<Item>& items, std::uint64_t link) {
  const auto found = std::ranges::lower_bound(items, link, {}, &Item::link);
  return found != items.end() && found->link == link ? &*found : nullptr;
}

}  // namespace

Dependencies::Dependencies(const Timeline& timeline) : timeline_(timeline) {}

const SyncNote* Dependencies::note_of(const WaitCall& call) const {
  return with_link(timeline_.work.notes, call.link);
}

const Work* Dependencies::noted_work(const SyncNote& note, Nanos called) const {
  if (note.event_record) {
    const WaitCall* const record =
        with_link(timeline_.launches.event_records, static_cast<std::uint64_t>(*note.event_record));
    if (record != nullptr) called = std::min(called, record->time.start);
  }
  for (const Stream& stream : timeline_.work.streams) {
    if (stream.device == note.device && stream.id == note.awaited_stream) {
      return stream.last_issued_before(called);
    }
  }
  return nullptr;
}

const Work* Dependencies::last_to_end(Nanos issued, Nanos ended, std::uint32_t but_stream) const {
  const Work* last = nullptr;
  for (const Stream& stream : timeline_.work.streams) {
    if (stream.work.front().stream == but_stream) continue;
    const auto after = std::ranges::partition_point(stream.work, [&](const Work& item) {
      return item.issued < issued && item.time.start < ended;
    });
    if (after == stream.work.begin()) continue;
    const Work* found = &*std::prev(after);
    if (found->time.end > ended) found = stream.before(*found);
    if (found != nullptr && found->time.end <= ended) last = later_ending(last, found);
  }
  return last;
}

const Work* Dependencies::awaited_by(const WaitCall& call) const {
  const Work* work = call.work;
  if (work == nullptr) {
    const SyncNote* const note = note_of(call);
    if (note != nullptr && note->awaited_stream) work = noted_work(*note, call.time.start);
    // If the event's record call is missing, the event may lie earlier in its stream than guessed.
    if (note == nullptr || !note->awaited_stream ||
        (work != nullptr && work->time.end > call.time.end)) {
      work = last_to_end(call.time.start, call.time.end, kNone);
    }
  }
  return work != nullptr && work->time.end > call.time.start ? work : nullptr;
}

const Work* Dependencies::awaited_by(const Work& item) const {
  if (timeline_.work.streams.size() == 1) return nullptr;
  const Stream& stream = timeline_.work.streams[item.stream];
  const Work* const previous = stream.before(item);
  // The streams of a graph wait for each other without any call, and old traces lack the calls.
  const std::vector<WaitCall>& calls = timeline_.launches.stream_waits;
  const Nanos free = previous == nullptr ? item.issued : std::max(item.issued, previous->time.end);
  if (item.launch == kNone || (previous != nullptr && previous->launch == item.launch) ||
      (calls.empty() && item.time.start - free > kLongestLatency)) {
    return last_to_end(item.issued + 1, item.time.start, item.stream);
  }
  const Nanos since = previous == nullptr ? trace::kAllTime.start : previous->issued;
  auto call = std::ranges::upper_bound(calls, item.issued, {},
                                       [](const WaitCall& wait) { return wait.time.start; });
  const Work* last = nullptr;
  while (call != calls.begin() && std::prev(call)->time.start >= since) {
    --call;
    const SyncNote* const note = note_of(*call);
    if (note != nullptr && (note->device != stream.device || note->stream != stream.id)) continue;
    const bool named = note != nullptr && note->awaited_stream;
    const Work* const noted = named ? noted_work(*note, call->time.start) : nullptr;
    if (!named || (noted != nullptr && noted->time.end > item.time.start)) {
      // This guess covers whatever the earlier calls can have waited for.
      return later_ending(last, last_to_end(call->time.start, item.time.start, item.stream));
    }
    last = later_ending(last, noted);
  }
  return last;
}

}  // namespace tracewick::analysis::gpu
