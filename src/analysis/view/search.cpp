#include "analysis/view/search.hpp"

#include <algorithm>
#include <cmath>
#include <string>

namespace tracewick::analysis::view {
namespace {

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool contains(std::string_view text, std::string_view part) {
  return !std::ranges::search(text, part, {}, lower, lower).empty();
}

/// The HTML page shortens a long name to its two ends around `...`, so accept that spelling too.
bool is_spelled(std::string_view text, std::string_view spelling) {
  const std::size_t cut = spelling.find("...");
  if (cut == std::string_view::npos || text.size() <= spelling.size()) return text == spelling;
  return text.starts_with(spelling.substr(0, cut)) && text.ends_with(spelling.substr(cut + 3));
}

/// `model.py:12`
std::string place_of(const trace::Name& name) {
  if (name.file.empty()) return {};
  return std::string(trace::file_name(name.file)) + ':' + std::to_string(name.line);
}

bool selects(std::string_view query, const trace::Name& name) {
  const std::size_t quote = query.rfind('"');
  if (!query.starts_with('"') || quote == 0) {
    return contains(name.text, query) || contains(place_of(name), query);
  }
  std::string_view place = query.substr(quote + 1);
  if (place.starts_with(' ')) place.remove_prefix(1);
  return is_spelled(name.text, query.substr(1, quote - 1)) &&
         (place.empty() || place == place_of(name));
}

template <typename Visit>
void for_each_row(const Index& index, const Visit& visit) {
  for (std::size_t lane = 0; lane < index.lanes().size(); ++lane) {
    const std::vector<Row>& rows = index.lanes()[lane].lane->rows;
    for (std::size_t row = 0; row < rows.size(); ++row) visit(rows[row], lane, row);
  }
}

/// Looks for the match nearest to a place, on one side of it.
class Nearest {
 public:
  Nearest(const Index& index, const Matches& matches, Place from, bool forwards)
      : index_(index), matches_(matches), from_(from), forwards_(forwards) {}

  std::optional<Found> find() {
    for_each_row(index_, [this](const Row& blocks, std::size_t lane, std::size_t row) {
      const std::span<const Block> near = blocks_in(blocks, still_open());
      for (std::size_t at = 0; at < near.size(); ++at) {
        if (look_in(near[forwards_ ? at : near.size() - 1 - at], lane, row)) break;
      }
    });
    return best_;
  }

 private:
  [[nodiscard]] bool precedes(Place left, Place right) const {
    return forwards_ ? left < right : right < left;
  }

  /// The time in which a better match can start.
  [[nodiscard]] trace::Interval still_open() const {
    if (forwards_) return {from_.start, best_ ? best_->place.start : trace::kAllTime.end};
    return {best_ ? best_->place.start : trace::kAllTime.start, from_.start};
  }

  /// Returns whether the block has a match on our side.
  bool look_in(const Block& block, std::size_t lane, std::size_t row) {
    if (!matches_.may_be_in(block)) return false;
    bool found = false;
    for (const trace::Slice& slice : index_.unpack(*index_.lanes()[lane].lane, block, buffer_)) {
      const Place place{slice.start, lane, row};
      if (!matches_.has(slice.name) || !precedes(from_, place)) continue;
      found = true;
      if (!best_ || precedes(place, best_->place)) best_ = Found{place, slice};
    }
    return found;
  }

  const Index& index_;
  const Matches& matches_;
  Place from_;
  bool forwards_;
  std::optional<Found> best_;
  Block::Slices buffer_;
};

void add_linked(const Index& index, std::size_t lane, std::uint64_t link, std::vector<Found>& all) {
  Block::Slices buffer;
  const std::vector<Row>& rows = index.lanes()[lane].lane->rows;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const Block& block : rows[row]) {
      if (link < block.least_link || link > block.most_link) continue;
      for (const trace::Slice& slice : index.unpack(*index.lanes()[lane].lane, block, buffer)) {
        if (slice.link == link) all.push_back({{slice.start, lane, row}, slice});
      }
    }
  }
}

}  // namespace

Matches::Matches(const Index& index, std::string_view query) {
  if (query.empty()) return;
  selected_.resize(index.names().size());
  for (trace::NameId name = 0; name < selected_.size(); ++name) {
    const NameUse& use = index.use_of(name);
    if (use.count == 0 || !selects(query, index.names()[name])) continue;
    selected_[name] = true;
    bits_ |= Block::bit_of(name);
    use_ = {use_.count + use.count, std::max(use_.longest, use.longest)};
  }
}

std::optional<Found> next_match(const Index& index, const Matches& matches, Place after) {
  return Nearest(index, matches, after, true).find();
}

std::optional<Found> previous_match(const Index& index, const Matches& matches, Place before) {
  return Nearest(index, matches, before, false).find();
}

std::optional<Found> longest_match(const Index& index, const Matches& matches) {
  const trace::Nanos length = matches.use().longest;
  std::optional<Found> best;
  Block::Slices buffer;
  for_each_row(index, [&](const Row& blocks, std::size_t lane, std::size_t row) {
    // `length` is as recorded, and correcting a clock's drift changes it a little.
    const double drift = std::abs(index.lanes()[lane].lane->correction.drift);
    const trace::Nanos least =
        length - (drift == 0 ? 0 : 1 + std::llround(drift * static_cast<double>(length)));
    for (const Block& block : blocks) {
      if (best) return;
      if (block.busy < length || !matches.may_be_in(block)) continue;
      for (const trace::Slice& slice : index.unpack(*index.lanes()[lane].lane, block, buffer)) {
        if (!best && matches.has(slice.name) && slice.end - slice.start >= least) {
          best = Found{{slice.start, lane, row}, slice};
        }
      }
    }
  });
  return best;
}

std::optional<Found> longest_in(const Index& index, std::size_t lane, std::size_t row,
                                trace::Interval time) {
  std::optional<Found> best;
  trace::Nanos most = -1;
  Block::Slices buffer;
  for (const Block& block : blocks_in(index.lanes().at(lane).lane->rows.at(row), time)) {
    if (block.busy <= most) continue;
    for (const trace::Slice& slice : index.unpack(*index.lanes()[lane].lane, block, buffer)) {
      if (slice.start < time.start || slice.start > time.end) continue;
      if (slice.end - slice.start <= most) continue;
      most = slice.end - slice.start;
      best = Found{{slice.start, lane, row}, slice};
    }
  }
  return best;
}

std::vector<Found> sharing_link(const Index& index, const Found& found, LaneKind kind) {
  std::vector<Found> all;
  for (std::size_t lane = 0; lane < index.lanes().size(); ++lane) {
    const auto [other, group] = index.lanes()[lane];
    if (group == index.lanes()[found.place.lane].group && other->kind == kind &&
        !other->annotations)
      add_linked(index, lane, found.slice.link, all);
  }
  std::ranges::sort(all, {}, &Found::place);
  return all;
}

std::vector<Found> linked_to(const Index& index, const Found& found) {
  // An operator's link is its sequence number.
  const auto is_operator = [&](const Found& one) {
    return index.names().category(one.slice.name) == trace::Category::kOperator;
  };
  const LaneKind kind = index.lanes()[found.place.lane].lane->kind;
  const bool on_device = kind == LaneKind::kStream;
  if (found.slice.link == 0 || is_operator(found) || (!on_device && kind != LaneKind::kThread))
    return {};
  std::vector<Found> all =
      sharing_link(index, found, on_device ? LaneKind::kThread : LaneKind::kStream);
  std::erase_if(all, is_operator);
  // A driver call repeats the link of the run-time call around it.
  if (on_device && all.size() > 1) all.resize(1);
  return all;
}

}  // namespace tracewick::analysis::view
