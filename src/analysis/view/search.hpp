#pragma once

// Finds single slices: by name, by place, and by link.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/view/index.hpp"

namespace tracewick::analysis::view {

/// The names that a search selects.
class Matches {
 public:
  Matches() = default;
  /// Selects the names whose text or `file.py:line` contains `query`, ignoring ASCII case. A quoted
  /// query is the whole text, and `file.py:line` may follow. An empty query selects nothing.
  Matches(const Index& index, std::string_view query);

  [[nodiscard]] bool has(trace::NameId name) const { return bits_ != 0 && selected_[name]; }
  [[nodiscard]] bool may_be_in(const Block& block) const { return (bits_ & block.name_bits) != 0; }
  /// Over all their slices.
  [[nodiscard]] NameUse use() const { return use_; }

 private:
  std::vector<bool> selected_;
  std::uint64_t bits_ = 0;
  NameUse use_;
};

/// Slices are ordered by these, in this order.
struct Place {
  trace::Nanos start = 0;
  std::size_t lane = 0;
  std::size_t row = 0;
  friend auto operator<=>(const Place&, const Place&) = default;
};

struct Found {
  Place place;
  trace::Slice slice;
};

std::optional<Found> next_match(const Index& index, const Matches& matches, Place after);
std::optional<Found> previous_match(const Index& index, const Matches& matches, Place before);
std::optional<Found> longest_match(const Index& index, const Matches& matches);

/// The longest slice of a row that starts within `time`, its ends included.
std::optional<Found> longest_in(const Index& index, std::size_t lane, std::size_t row,
                                trace::Interval time);

/// The slices with the same link in the process's lanes of one kind, by start.
std::vector<Found> sharing_link(const Index& index, const Found& found, LaneKind kind);
/// The device work of a launch, or the launch of device work, by start.
std::vector<Found> linked_to(const Index& index, const Found& found);

}  // namespace tracewick::analysis::view
