#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <tuple>
#include <type_traits>
#include <vector>

#include "trace/fields.hpp"

namespace tracewick::trace {

/// Adds the summary `from` to `into`, and consumes it. Lists are appended, maps are joined key by
/// key, numbers are added and flags are ORed. Any other type has `merge`, or is joined field by
/// field.
template <typename Value>
void join(Value& into, Value& from) {
  if constexpr (Map<Value>) {
    into.merge(from);
    for (auto& [key, value] : from) join(into[key], value);
  } else if constexpr (requires { into.merge(from); }) {
    into.merge(from);
  } else if constexpr (kIs<Value, std::vector>) {
    std::ranges::move(from, std::back_inserter(into));
  } else if constexpr (std::is_same_v<Value, bool>) {
    into = into || from;
  } else if constexpr (std::is_arithmetic_v<Value>) {
    into += from;
  } else {
    const auto pairwise = [](auto&... ours) {
      return [&ours...](auto&... theirs) { (join(ours, theirs), ...); };
    };
    if constexpr (Tuple<Value>) {
      std::apply(std::apply(pairwise, into), from);
    } else {
      into.with_fields([&](auto&... ours) { from.with_fields(pairwise(ours...)); });
    }
  }
}

}  // namespace tracewick::trace
