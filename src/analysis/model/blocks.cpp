#include "analysis/model/blocks.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace tracewick::analysis::model {
namespace {

constexpr std::size_t kDeepestFolded = 64;

/// Shorter numbers come first.
struct ByNumber {
  bool operator()(std::string_view left, std::string_view right) const {
    return std::pair(left.size(), left) < std::pair(right.size(), right);
  }
};

struct PathNode {
  std::map<std::string_view, PathNode, ByNumber> parts;
  std::vector<std::size_t> positions;
  std::size_t structure = 0;  ///< Equal for modules whose parts are alike all the way down.
  bool is_compiled = false;
};

std::string_view without_number(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

// NOLINTNEXTLINE(misc-no-recursion): `kDeepestFolded` bounds it.
void number_structures(
    PathNode& node,
    std::map<std::vector<std::pair<std::string_view, std::size_t>>, std::size_t>& known) {
  std::vector<std::pair<std::string_view, std::size_t>> parts;
  for (auto& [name, part] : node.parts) {
    number_structures(part, known);
    parts.emplace_back(without_number(name), part.structure);
  }
  std::ranges::sort(parts);
  node.structure = known.try_emplace(std::move(parts), known.size()).first->second;
}

/// torch.profiler numbers a class's modules across the whole model, so they are renumbered from 0
/// within each repeated block.
// NOLINTNEXTLINE(misc-no-recursion): `kDeepestFolded` bounds it.
void name_parts(const PathNode& node, const std::string& path, bool is_in_block,
                std::vector<std::string>& names) {
  for (const std::size_t at : node.positions) names[at] = path;
  std::map<std::pair<std::string_view, std::size_t>, std::size_t> alike;
  std::map<std::string_view, std::size_t> compiled;
  std::map<std::string_view, std::size_t> with_parts;
  for (const auto& [name, part] : node.parts) {
    if (part.parts.empty()) {
      compiled[without_number(name)] += part.is_compiled ? 1 : 0;
    } else {
      ++alike[{without_number(name), part.structure}];
      ++with_parts[without_number(name)];
    }
  }
  std::map<std::string_view, std::size_t> counts;
  for (const auto& [name, part] : node.parts) {
    const std::string_view stem = without_number(name);
    const bool is_numbered = stem != name && (stem.empty() || stem.ends_with('_'));
    const bool is_repeated = part.parts.empty()
                                 ? part.is_compiled && compiled[stem] + with_parts[stem] > 1
                                 : alike[{stem, part.structure}] + compiled[stem] > 1;
    const bool is_block = is_numbered && is_repeated;
    std::string own(name);
    if (is_numbered && is_in_block && !stem.empty())
      own = std::string(stem) + std::to_string(counts[stem]++);
    if (is_block) own = std::string(stem) + '*';
    if (!path.empty()) own.insert(0, path + '.');
    name_parts(part, own, is_in_block || is_block, names);
  }
}

}  // namespace

std::vector<std::string> folded_paths(const std::vector<ModulePath>& paths) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  PathNode root;
  for (std::size_t at = 0; at < paths.size(); ++at) {
    const auto& [path, is_compiled] = paths[at];
    names.emplace_back(path);
    if (std::cmp_greater(std::ranges::count(path, '.'), kDeepestFolded)) continue;
    PathNode* node = &root;
    for (const auto part : std::views::split(path, '.'))
      node = &node->parts[std::string_view(part.begin(), part.end())];
    node->positions.push_back(at);
    node->is_compiled = is_compiled;
  }
  std::map<std::vector<std::pair<std::string_view, std::size_t>>, std::size_t> structures;
  number_structures(root, structures);
  name_parts(root, "", false, names);
  return names;
}

}  // namespace tracewick::analysis::model
