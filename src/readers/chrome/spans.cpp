#include "readers/chrome/spans.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tracewick::readers::chrome {
namespace {

using imported::LaneId;

struct Begun {
  LaneId lane;
  trace::Slice slice;
};

/// The innermost begin of the same name, best in the same lane; else just the innermost.
std::vector<Begun>::iterator begin_for(std::vector<Begun>& open, LaneId lane, trace::NameId name) {
  constexpr std::ptrdiff_t kDeepestSearch = 64;
  const auto first = open.rbegin();
  const auto last = first + std::min(kDeepestSearch, std::ssize(open));
  auto found = std::find_if(first, last, [&](const Begun& begun) {
    return begun.slice.name == name && begun.lane == lane;
  });
  if (found == last) {
    found = std::find_if(first, last, [&](const Begun& begun) { return begun.slice.name == name; });
  }
  return std::prev((found == last ? first : found).base());
}

/// What never ended lasts until the last moment known of its process.
void close_at_end(imported::Draft& draft, const std::map<json::Hash, std::vector<Begun>>& open,
                  const std::unordered_map<LaneId, trace::Nanos>& latest_marks) {
  std::map<std::int64_t, trace::Interval> lives;
  for (LaneId id = 0; id < draft.lanes.size(); ++id) {
    const imported::Lane& lane = draft.lanes[id];
    trace::Interval& life = lives.try_emplace(lane.key.pid, imported::kNoTime).first->second;
    imported::widen(life, lane.time);
    if (latest_marks.contains(id)) life.end = std::max(life.end, latest_marks.at(id));
  }
  for (const auto& [scope, stack] : open) {
    for (std::size_t depth = stack.size(); depth-- > 0;) {
      auto [lane, slice] = stack[depth];
      slice.end = lives.at(draft.lanes[lane].key.pid).end;
      slice.flags |= trace::flag::kOpen;
      draft.add(lane, slice);
    }
  }
}

}  // namespace

Spans::Spans(imported::Draft& draft)
    : draft_(draft), marks_lane_(marks_.add_lane(imported::RowOrder::kStartOnly)) {}

void Spans::add(Kind kind, LaneId lane, std::uint64_t value, const trace::Slice& slice) {
  marks_.add(marks_lane_, {.start = slice.start,
                           .end = lane,
                           .link = value,
                           .detail = slice.detail,
                           .name = slice.name,
                           .flags = static_cast<std::uint32_t>(kind)});
}

void Spans::begin(LaneId lane, json::Hash scope, const trace::Slice& slice) {
  // A row has no room for both scope and link. Equal times keep their order.
  if (slice.link != 0) add(Kind::kLink, lane, slice.link, slice);
  add(Kind::kBegin, lane, scope, slice);
}

void Spans::end(LaneId lane, json::Hash scope, const trace::Slice& slice) {
  add(Kind::kEnd, lane, scope, slice);
}

void Spans::change(LaneId lane, trace::Nanos time, trace::NameId name, std::int64_t amount) {
  add(Kind::kChange, lane, static_cast<std::uint64_t>(amount), {.start = time, .name = name});
}

void Spans::finish(ArgumentCache& arguments) {
  std::map<json::Hash, std::vector<Begun>> open;
  std::unordered_map<LaneId, trace::Nanos> latest_marks;
  std::map<std::pair<std::int64_t, trace::NameId>, double> sums;
  std::uint64_t next_link = 0;

  const auto close = [&](const imported::Row& mark, LaneId lane) {
    const auto stack = open.find(mark.link);
    if (stack == open.end()) return draft_.losses.add("unmatched_ends");
    const auto begun = begin_for(stack->second, lane, mark.name);
    begun->slice.end = mark.start;
    begun->slice.detail = arguments.joined(begun->slice.detail, mark.detail, begun->slice.name);
    draft_.add(begun->lane, begun->slice);
    stack->second.erase(begun);
    if (stack->second.empty()) open.erase(stack);
  };
  const auto take = [&](const imported::Row& mark) {
    const auto lane = static_cast<LaneId>(mark.end);
    trace::Slice slice{mark.start, mark.start, mark.name, mark.detail};
    switch (static_cast<Kind>(mark.flags)) {
      case Kind::kLink:
        next_link = mark.link;
        break;
      case Kind::kBegin:
        slice.link = std::exchange(next_link, 0);
        open[mark.link].push_back({lane, slice});
        latest_marks[lane] = mark.start;
        break;
      case Kind::kEnd:
        close(mark, lane);
        break;
      case Kind::kChange:
        slice.link =
            std::bit_cast<std::uint64_t>(sums[{draft_.lanes[lane].key.pid, slice.name}] +=
                                         static_cast<double>(static_cast<std::int64_t>(mark.link)));
        slice.flags = trace::flag::kInstant;
        draft_.add(lane, slice);
        break;
    }
  };
  marks_.seal();
  marks_.scan({&marks_lane_, 1},
              [&](std::span<const imported::Row> marks) { std::ranges::for_each(marks, take); });
  close_at_end(draft_, open, latest_marks);
}

}  // namespace tracewick::readers::chrome
