#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "analysis/ranks/profile.hpp"

namespace tracewick::analysis::ranks {

/// What a straggler did that its peer did not.
struct Cause {
  std::string_view kind = "unknown";
  std::string text;  ///< Completes "it was in ...", unless the kind is unknown.
  trace::Name code;  ///< The function, operator or kernel, if it is one.
  /// The peer never ran this code, so scheduling noise cannot explain the difference.
  bool is_exclusive = false;
  std::optional<double> share;  ///< The code's share of the excess, if it is on the host.
};

/// Template arguments can run to thousands of characters.
inline std::string_view short_kernel_name(std::string_view whole) {
  constexpr std::size_t kLongestShown = 80;
  return whole.substr(0, whole.size() > kLongestShown ? whole.find('<') : whole.size());
}

/// `excess` is how much longer the straggler's windows are than its peer's.
Cause find_cause(const Profile& straggler, const Profile& peer, trace::Nanos excess);

/// Adds to a wait for data what the loader's workers were doing, if they differ from the peer's.
void blame_workers(Cause& cause, std::span<const Profile> own, std::span<const Profile> peers);

}  // namespace tracewick::analysis::ranks
