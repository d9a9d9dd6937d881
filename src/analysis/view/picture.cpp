#include "analysis/view/picture.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace tracewick::analysis::view {
namespace {

using trace::Nanos;

int percent_busy(const Mark& mark) {
  if (mark.busy >= mark.time.length()) return 100;
  return static_cast<int>(100.0 * static_cast<double>(mark.busy) /
                          static_cast<double>(mark.time.length()));
}

void absorb(Mark& mark, const Mark& next) {
  mark.time.end = next.time.end;
  mark.count += next.count;
  mark.busy += next.busy;
  mark.matches |= next.matches;
}

/// Joins narrow pieces that start in one cell of a grid. The grid is fixed, so that a picture does
/// not shimmer as it is panned.
class Merger {
 public:
  Merger(Nanos origin, Nanos resolution, bool is_counter)
      : origin_(origin), resolution_(resolution), is_counter_(is_counter) {}

  void add(const Mark& piece) {
    if (piece.count == 1 && piece.time.length() >= resolution_) {
      close_cell();
      marks_.push_back(piece);
    } else if (piece.time.start >= cell_end_) {
      close_cell();
      cell_ = piece;
      most_busy_ = piece.busy;
      cell_end_ = piece.time.start - ((piece.time.start - origin_) % resolution_) + resolution_;
    } else {
      absorb(cell_, piece);
      if (piece.busy > most_busy_) {
        most_busy_ = piece.busy;
        cell_.name = piece.name;
      }
      const bool higher = std::bit_cast<double>(piece.link) > std::bit_cast<double>(cell_.link);
      cell_.link = is_counter_ ? (higher ? piece.link : cell_.link) : 0;
    }
  }

  [[nodiscard]] bool matches_at(Nanos time) const { return time < cell_end_ && cell_.matches; }

  std::vector<Mark> finish() && {
    close_cell();
    return std::move(marks_);
  }

 private:
  [[nodiscard]] bool looks_like(const Mark& before) const {
    constexpr int kSameShade = 12;
    return !is_counter_ && before.count > 1 && cell_.count > 1 && before.name == cell_.name &&
           before.matches == cell_.matches &&
           cell_.time.start - before.time.end < resolution_ / 2 &&
           std::abs(percent_busy(before) - percent_busy(cell_)) < kSameShade;
  }

  void close_cell() {
    if (cell_.count == 0) return;
    if (!marks_.empty() && looks_like(marks_.back())) {
      absorb(marks_.back(), cell_);
    } else {
      marks_.push_back(cell_);
    }
    cell_.count = 0;
    cell_end_ = trace::kAllTime.start;
  }

  Nanos origin_;
  Nanos resolution_;
  bool is_counter_;
  std::vector<Mark> marks_;
  Mark cell_;
  Nanos cell_end_ = trace::kAllTime.start;
  Nanos most_busy_ = 0;
};

/// A counter's value lasts until its next sample, so it needs the one before the window too.
Nanos last_sample_before(const Index& index, const Lane& lane, const Row& row, Nanos time) {
  const std::span<const Block> earlier = blocks_in(row, {trace::kAllTime.start, time});
  Nanos found = time;
  if (earlier.empty()) return found;
  Block::Slices buffer;
  for (const trace::Slice& sample : index.unpack(lane, earlier.back(), buffer)) {
    if (sample.start <= time) found = sample.start;
  }
  return found;
}

void append_row(const std::vector<Mark>& marks, Nanos origin, bool is_counter, std::string& json) {
  json += '[';
  std::array<char, 192> text{};
  for (const Mark& mark : marks) {
    char* next =
        fmt::format_to(text.data(), FMT_COMPILE("{},{},{},{},{},"), mark.time.start - origin,
                       mark.time.length(), mark.name, mark.count, percent_busy(mark));
    if (const auto value = std::bit_cast<double>(mark.link); is_counter) {
      next = fmt::format_to(next, "{}", std::isfinite(value) ? value : 0);
    } else {
      next = fmt::format_to(next, FMT_COMPILE("{}"), mark.link);
    }
    json.append(text.data(), next).append(mark.matches ? ",1," : ",0,");
    origin = mark.time.end;
  }
  if (!marks.empty()) json.pop_back();
  json += ']';
}

}  // namespace

std::vector<Mark> marks_of(const Index& index, const Lane& lane, const Row& row, Zoom zoom,
                           const Matches& matches) {
  const bool is_counter = lane.kind == LaneKind::kCounter;
  if (is_counter) zoom.time.start = last_sample_before(index, lane, row, zoom.time.start);
  Merger merger(index.time().start, zoom.resolution, is_counter);
  Block::Slices buffer;
  for (const Block& block : blocks_in(row, zoom.time)) {
    const bool is_narrow = block.time.length() < zoom.resolution && block.count > 1 && !is_counter;
    const bool surely_matches = matches.has(block.longest);
    if (is_narrow &&
        (surely_matches || !matches.may_be_in(block) || merger.matches_at(block.time.start))) {
      merger.add({block.time, block.longest, block.count, block.busy, 0, surely_matches});
      continue;
    }
    for (const trace::Slice& slice : index.unpack(lane, block, buffer)) {
      if (slice.end < zoom.time.start || slice.start > zoom.time.end) continue;
      const bool is_operator = index.names().category(slice.name) == trace::Category::kOperator;
      merger.add({slice.interval(), slice.name, 1, slice.end - slice.start,
                  is_operator ? 0 : slice.link, matches.has(slice.name)});
    }
  }
  return std::move(merger).finish();
}

Picture picture_of(const Index& index, const std::vector<std::size_t>& lanes, Zoom zoom,
                   const Matches& matches) {
  Picture picture{"["};
  std::vector<bool> used(index.names().size());
  for (const std::size_t number : lanes) {
    const Lane& lane = *index.lanes().at(number).lane;
    picture.json += picture.json.size() == 1 ? "[" : ",[";
    std::size_t needed = picture.json.size();
    for (const Row& row : lane.rows) {
      const std::vector<Mark> marks = marks_of(index, lane, row, zoom, matches);
      if (&row != lane.rows.data()) picture.json += ',';
      append_row(marks, index.time().start, lane.kind == LaneKind::kCounter, picture.json);
      if (!marks.empty()) needed = picture.json.size();
      for (const Mark& mark : marks) {
        if (!used[mark.name]) picture.names.push_back(mark.name);
        used[mark.name] = true;
      }
    }
    picture.json.resize(needed);
    picture.json += ']';
  }
  picture.json += ']';
  return picture;
}

std::vector<std::uint64_t> activity(const Index& index, std::size_t bins) {
  std::vector<std::uint64_t> counts(bins);
  if (bins == 0) return counts;
  const trace::Interval whole = index.time();
  const double scale = static_cast<double>(bins) / static_cast<double>(whole.length() + 1);
  const auto bin_of = [&](Nanos time) {
    const double at = static_cast<double>(time - whole.start) * scale;
    return static_cast<std::size_t>(std::clamp(at, 0.0, static_cast<double>(bins - 1)));
  };
  Block::Slices buffer;
  for (const Index::Numbered& numbered : index.lanes()) {
    for (const Row& row : numbered.lane->rows) {
      for (const Block& block : row) {
        if (bin_of(block.time.end) - bin_of(block.time.start) <= 1) {
          counts[bin_of(block.time.start)] += block.count;
          continue;
        }
        for (const auto& slice : index.unpack(*numbered.lane, block, buffer))
          ++counts[bin_of(slice.start)];
      }
    }
  }
  return counts;
}

}  // namespace tracewick::analysis::view
