#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "trace/time.hpp"

namespace tracewick::analysis {

/// `time` times `part` over `whole`, or 0.
inline trace::Nanos share_of(trace::Nanos time, trace::Nanos part, trace::Nanos whole) {
  if (whole <= 0) return 0;
  return static_cast<trace::Nanos>(static_cast<double>(time) * static_cast<double>(part) /
                                   static_cast<double>(whole));
}

/// Times by key.
template <typename Key>
struct Tally : std::map<Key, trace::Nanos> {
  /// The key with the most time, or nothing unless that time exceeds `least`.
  [[nodiscard]] std::optional<Key> largest(trace::Nanos least = 0) const {
    const auto most =
        std::ranges::max_element(*this, {}, [](const auto& one) { return one.second; });
    return most == this->end() || most->second <= least ? std::nullopt : std::optional(most->first);
  }
};

}  // namespace tracewick::analysis
