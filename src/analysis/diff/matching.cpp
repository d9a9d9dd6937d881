#include "analysis/diff/matching.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <string_view>
#include <tuple>

namespace tracewick::analysis {
namespace {

using Entry = const Costs::value_type*;
using Entries = std::vector<Entry>;

/// How much of two names must agree.
struct Likeness {
  int path_parts;  ///< Counted from the end of the path.
  bool qualified;  ///< Kineto leaves the class out of a method's name.
};

using trace::kWholePath;
/// From strict to loose. Each rule is tried on the names that are still unpaired.
constexpr auto kLikenesses = std::to_array<Likeness>({{kWholePath, true},
                                                      {4, true},
                                                      {3, true},
                                                      {2, true},
                                                      {1, true},
                                                      {2, false},
                                                      {1, false},
                                                      {0, true}});

auto key_of(const Subject& subject, Likeness likeness) {
  const trace::Name& name = subject.name;
  std::string_view text = name.text;
  if (!likeness.qualified && !name.file.empty()) text.remove_prefix(text.rfind('.') + 1);
  return std::tuple(text, trace::path_tail(name.file, likeness.path_parts), name.category_label(),
                    subject.background);
}

std::int64_t line_of(Entry entry) { return entry->first.name.line; }
auto place_of(Entry entry) { return std::tie(entry->first.name.line, entry->first); }

/// For each entry of `few`, removes from `many` and returns the entry with the nearest line.
Entries take_nearest(const Entries& few, Entries& many) {
  Entries partners;
  for (const Entry entry : few) {
    const auto nearest = std::ranges::min_element(
        many, {}, [entry](Entry other) { return std::abs(line_of(other) - line_of(entry)); });
    partners.push_back(*nearest);
    many.erase(nearest);
  }
  return partners;
}

/// Entries that look alike, such as the lambdas of one file.
struct Group {
  Entries before;
  Entries after;
};

/// Entries without a partner stay in `group`.
void pair_up(Group& group, bool by_nearest_line, std::vector<Match>& matches) {
  Group paired;
  if (group.before.size() == group.after.size()) {
    // An edit shifts lines but keeps their order.
    std::ranges::sort(group.before, {}, place_of);
    std::ranges::sort(group.after, {}, place_of);
    std::swap(paired, group);
  } else if (by_nearest_line && group.before.size() < group.after.size()) {
    paired.before.swap(group.before);
    paired.after = take_nearest(paired.before, group.after);
  } else if (by_nearest_line) {
    paired.after.swap(group.after);
    paired.before = take_nearest(paired.after, group.before);
  }
  for (std::size_t at = 0; at < paired.before.size(); ++at) {
    matches.push_back(
        {paired.after[at]->first, paired.before[at]->second, paired.after[at]->second});
  }
}

}  // namespace

std::vector<Match> match(const Costs& before, const Costs& after) {
  Group single;
  for (const auto& entry : before) single.before.push_back(&entry);
  for (const auto& entry : after) single.after.push_back(&entry);

  std::vector<Match> matches;
  for (const Likeness likeness : kLikenesses) {
    std::map<decltype(key_of({}, {})), Group> groups;
    for (const Entry entry : single.before) {
      groups[key_of(entry->first, likeness)].before.push_back(entry);
    }
    for (const Entry entry : single.after) {
      groups[key_of(entry->first, likeness)].after.push_back(entry);
    }
    single = {};
    for (auto& [key, group] : groups) {
      pair_up(group, likeness.path_parts > 0, matches);
      single.before.insert(single.before.end(), group.before.begin(), group.before.end());
      single.after.insert(single.after.end(), group.after.begin(), group.after.end());
    }
  }
  for (const Entry entry : single.before) matches.push_back({entry->first, entry->second, {}});
  for (const Entry entry : single.after) matches.push_back({entry->first, {}, entry->second});
  return matches;
}

}  // namespace tracewick::analysis
