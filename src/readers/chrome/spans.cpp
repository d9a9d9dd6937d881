#include "readers/chrome/spans.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tracewick::readers::chrome {
namespace {

using imported::RawTrackId;

struct Begun {
  RawTrackId raw_track;
  trace::Slice slice;
};

/// The begin that an end closes: the innermost with the same name, preferably on the same raw
/// track. If no name matches, it is the innermost begin.
std::vector<Begun>::iterator begin_for(std::vector<Begun>& open, RawTrackId raw_track,
                                       trace::NameId name) {
  constexpr std::ptrdiff_t kDeepestSearch = 64;
  const auto first = open.rbegin();
  const auto last = first + std::min(kDeepestSearch, std::ssize(open));
  auto found = std::find_if(first, last, [&](const Begun& begun) {
    return begun.slice.name == name && begun.raw_track == raw_track;
  });
  if (found == last) {
    found = std::find_if(first, last, [&](const Begun& begun) { return begun.slice.name == name; });
  }
  return std::prev((found == last ? first : found).base());
}

/// A span that never ended lasts until the last known moment of its process.
void close_at_end(imported::Draft& draft, const std::map<json::Hash, std::vector<Begun>>& open,
                  const std::unordered_map<RawTrackId, trace::Nanos>& latest_marks) {
  std::map<std::int64_t, trace::Interval> lives;
  for (RawTrackId id = 0; id < draft.raw_tracks.size(); ++id) {
    const imported::RawTrack& raw_track = draft.raw_tracks[id];
    trace::Interval& life = lives.try_emplace(raw_track.key.pid, imported::kNoTime).first->second;
    imported::widen(life, raw_track.time);
    if (latest_marks.contains(id)) life.end = std::max(life.end, latest_marks.at(id));
  }
  for (const auto& [scope, stack] : open) {
    for (std::size_t depth = stack.size(); depth-- > 0;) {
      auto [raw_track, slice] = stack[depth];
      slice.end = lives.at(draft.raw_tracks[raw_track].key.pid).end;
      slice.flags |= trace::flag::kOpen;
      draft.add(raw_track, slice);
    }
  }
}

}  // namespace

Spans::Spans(imported::Draft& draft)
    : draft_(draft), marks_raw_track_(marks_.add_raw_track(imported::RowOrder::kStartOnly)) {}

void Spans::add(Kind kind, RawTrackId raw_track, std::uint64_t value, const trace::Slice& slice) {
  marks_.add(marks_raw_track_, {.start = slice.start,
                                .end = raw_track,
                                .link = value,
                                .detail = slice.detail,
                                .name = slice.name,
                                .flags = static_cast<std::uint32_t>(kind)});
}

void Spans::begin(RawTrackId raw_track, json::Hash scope, const trace::Slice& slice) {
  // A row cannot hold both scope and link, so the link goes first. The sort keeps ties in order.
  if (slice.link != 0) add(Kind::kLink, raw_track, slice.link, slice);
  add(Kind::kBegin, raw_track, scope, slice);
}

void Spans::end(RawTrackId raw_track, json::Hash scope, const trace::Slice& slice) {
  add(Kind::kEnd, raw_track, scope, slice);
}

void Spans::change(RawTrackId raw_track, trace::Nanos time, trace::NameId name,
                   std::int64_t amount) {
  add(Kind::kChange, raw_track, static_cast<std::uint64_t>(amount), {.start = time, .name = name});
}

void Spans::finish(ArgumentCache& arguments) {
  std::map<json::Hash, std::vector<Begun>> open;
  std::unordered_map<RawTrackId, trace::Nanos> latest_marks;
  std::map<std::pair<std::int64_t, trace::NameId>, double> sums;
  std::uint64_t next_link = 0;

  const auto close = [&](const imported::Row& mark, RawTrackId raw_track) {
    const auto stack = open.find(mark.link);
    if (stack == open.end()) return draft_.losses.add("unmatched_ends");
    const auto begun = begin_for(stack->second, raw_track, mark.name);
    begun->slice.end = mark.start;
    begun->slice.detail = arguments.joined(begun->slice.detail, mark.detail, begun->slice.name);
    draft_.add(begun->raw_track, begun->slice);
    stack->second.erase(begun);
    if (stack->second.empty()) open.erase(stack);
  };
  const auto take = [&](const imported::Row& mark) {
    const auto raw_track = static_cast<RawTrackId>(mark.end);
    trace::Slice slice{mark.start, mark.start, mark.name, mark.detail};
    switch (static_cast<Kind>(mark.flags)) {
      case Kind::kLink:
        next_link = mark.link;
        break;
      case Kind::kBegin:
        slice.link = std::exchange(next_link, 0);
        open[mark.link].push_back({raw_track, slice});
        latest_marks[raw_track] = mark.start;
        break;
      case Kind::kEnd:
        close(mark, raw_track);
        break;
      case Kind::kChange:
        slice.link =
            std::bit_cast<std::uint64_t>(sums[{draft_.raw_tracks[raw_track].key.pid, slice.name}] +=
                                         static_cast<double>(static_cast<std::int64_t>(mark.link)));
        slice.flags = trace::flag::kInstant;
        draft_.add(raw_track, slice);
        break;
    }
  };
  marks_.seal();
  marks_.scan({&marks_raw_track_, 1},
              [&](std::span<const imported::Row> marks) { std::ranges::for_each(marks, take); });
  close_at_end(draft_, open, latest_marks);
}

}  // namespace tracewick::readers::chrome
