#include "readers/wick/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

namespace tracewick::readers::wick {
namespace {

using format::take;

template <typename Items>
std::string as_list(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ","));
}

std::string take_sizes(const format::Input& input, std::string_view& payload) {
  std::vector<std::int64_t> sizes;
  while (sizes.size() < input.rank) {
    const auto size = take<std::int64_t>(payload);
    if (!size) break;
    sizes.push_back(*size);
  }
  return as_list(sizes);
}

std::string take_members(const format::Input& list, std::string_view& payload) {
  std::vector<std::string> members;
  while (members.size() < list.members) {
    const auto member = take<format::Input>(payload);
    if (!member) break;
    members.push_back(take_sizes(*member, payload));
  }
  return as_list(members);
}

/// Types are C++ names, so a long one, or one that would need escaping, can only be damage.
std::string quoted_type(std::string_view name) {
  constexpr std::size_t kLongestType = 100;
  std::string type(name.substr(0, kLongestType));
  std::ranges::replace_if(
      type, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return '"' + type + '"';
}

}  // namespace

trace::Arguments decode_inputs(std::string_view payload, const NameMap& ids,
                               const trace::Names& names) {
  std::vector<std::string> shapes;
  std::vector<std::string> types;
  std::vector<std::string> values;
  bool has_values = false;
  while (const auto input = take<format::Input>(payload)) {
    const bool is_value = input->members == format::InputsWithValues::kValues;
    const std::string numbers = is_value || input->members == 0 ? take_sizes(*input, payload)
                                                                : take_members(*input, payload);
    shapes.push_back(is_value ? "[]" : numbers);
    values.push_back('"' + (is_value ? numbers : "") + '"');
    types.push_back(quoted_type(names[ids[input->type]].text));
    has_values = has_values || is_value;
  }
  constexpr auto kLiteral = trace::Argument::Type::kLiteral;
  trace::Arguments arguments = {
      {std::string(trace::argument::kInputDims), as_list(shapes), kLiteral},
      {std::string(trace::argument::kInputTypes), as_list(types), kLiteral}};
  if (has_values)
    arguments.push_back({std::string(trace::argument::kInputValues), as_list(values), kLiteral});
  return arguments;
}

}  // namespace tracewick::readers::wick
