#pragma once

#include <compare>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "analysis/gpu/timeline.hpp"

namespace tracewick::analysis::gpu {

/// A call takes on the highest activity of itself and its callers.
enum class HostActivity : std::uint8_t {
  kPython,
  kOperator,
  kAllocator,  ///< A call such as `cudaMalloc`.
  kData,
  kGc,
  kCompile  ///< Or loading kernels.
};

std::string_view label_of(HostActivity activity);

/// What a thread was running, at the level at which a user would look for it.
struct Site {
  HostActivity activity = HostActivity::kPython;
  /// The outermost call that has the activity; for Python, the innermost function.
  trace::NameId name = kNone;
  /// The innermost function outside torch; else the innermost annotation.
  trace::NameId caller = kNone;

  friend auto operator<=>(const Site&, const Site&) = default;
};

inline trace::Name name_or_empty(const trace::Names& names, trace::NameId name) {
  return name == kNone ? trace::Name{} : names[name];
}

/// Questions about what the host was doing, collected so that one scan answers them all.
class HostQuestions {
 public:
  /// Called for each piece of `asked` in which one site ran. The pieces cover `asked` exactly.
  using Listener = std::function<void(const Site& site, Interval piece, Interval asked)>;
  /// For each thread, times that are in order and do not overlap.
  using Times = std::map<ThreadIndex, std::vector<Interval>>;

  void ask(Times times, const Listener& listener);
  /// Scans the threads that were asked about.
  void answer(const Timeline& timeline);

  struct Question {
    std::vector<Interval> times;
    Listener listener;
    std::size_t next = 0;
  };

 private:
  std::map<ThreadIndex, std::vector<Question>> by_thread_;
};

}  // namespace tracewick::analysis::gpu
