#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/gpu/dependencies.hpp"
#include "analysis/gpu/host_code.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// The first three are in the order of `WorkKind`, the last four in that of `HostActivity`.
enum class PathPart : std::uint8_t {
  kCompute,
  kCommunication,
  kCopy,
  kLaunch,
  kQueued,
  kSync,
  kUnknown,
  kPython,
  kOperator,
  kData,
  kGc,
};
inline constexpr auto kPathParts =
    std::to_array<std::string_view>({"compute", "comm", "copy", "launch", "queued", "sync",
                                     "unknown", "python", "operator", "data", "gc"});

/// For each step window of a process, the chain of host code and device work that decided when
/// it ended. Found by walking back from the end, each time to whatever was ready last, so its
/// parts sum to the window's length. It must stay in place until `questions` are answered.
class CriticalPath {
 public:
  using Parts = std::array<Nanos, kPathParts.size()>;

  CriticalPath(const Timeline& timeline, HostQuestions& questions);

  [[nodiscard]] const std::vector<Parts>& by_step() const { return by_step_; }
  [[nodiscard]] std::map<std::pair<PathPart, trace::NameId>, Nanos> by_name() const;

 private:
  /// Where the walk stands: in `work`, or else on the host's `lane`.
  struct Place {
    const Work* work = nullptr;
    Lane lane = kNone;
  };

  Place cross_work(const Work& item);
  Place cross_host(Lane lane);
  /// Moves the walk back to `time`, but not out of the window. Returns the time passed.
  Interval go_back(Nanos time);
  void count(PathPart part, Nanos length);

  const Timeline& timeline_;
  Dependencies dependencies_;
  std::vector<Parts> by_step_;
  std::size_t step_ = 0;
  Interval left_;  // Of the step being walked.
  HostQuestions::Times host_times_;
  std::vector<Nanos> work_by_name_;
  std::map<std::pair<PathPart, trace::NameId>, Nanos> others_;
};

class CriticalPaths {
 public:
  CriticalPaths();
  void add(const Timeline& timeline, const CriticalPath& path);
  void merge(CriticalPaths&& other);

  /// `critical_path` and `critical_path_names`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  Table steps_{"critical_path", {"pid", "rank", "step", "warm_up", "start_ns", "duration_ns"}};
  std::map<std::pair<PathPart, std::string>, Nanos> by_name_;
};

}  // namespace tracewick::analysis::gpu
