#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/gpu/dependencies.hpp"
#include "analysis/gpu/host_code.hpp"
#include "analysis/input.hpp"
#include "analysis/table_types.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// The first three are in the order of `WorkKind`. The last four are host code.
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

/// For each step window of a process, the chain of host code and device work that decided when the
/// step ended. The walk goes back from the end, each time to whatever was ready last, so the parts
/// sum to the window's length. Do not move this object until `questions` are answered.
class CriticalPath {
 public:
  using Parts = trace::TimesBy<kPathParts>;

  /// Called for each piece of the path, latest first. It lies in `work`, or else on `thread`.
  using Follower = std::function<void(Interval time, const Work* work, ThreadIndex thread)>;

  CriticalPath(const Timeline& timeline, HostQuestions& questions, Follower follower = {});

  [[nodiscard]] const std::vector<Parts>& by_step() const { return by_step_; }
  [[nodiscard]] std::map<std::pair<PathPart, trace::NameId>, Nanos> by_name() const;

 private:
  /// Where the walk stands: in `work`, or else on the host's `thread`.
  struct Place {
    const Work* work = nullptr;
    ThreadIndex thread = kNone;
  };

  Place cross_work(const Work& item);
  Place cross_host(ThreadIndex thread);
  void find_spins();
  /// Moves the walk back to `time`, but not out of the window. Returns the time passed.
  Interval go_back(Nanos time);
  void count(PathPart part, Nanos length);

  const Timeline& timeline_;
  Follower follower_;
  Dependencies dependencies_;
  std::vector<Parts> by_step_;
  std::size_t step_ = 0;
  Interval left_;  // The part of the step not yet walked.
  /// The launches' `host_waits`, and the times in which the host seems to have polled for work.
  Launches waits_;
  HostQuestions::Times host_times_;
  std::vector<Nanos> work_by_name_;
  std::map<std::pair<PathPart, trace::NameId>, Nanos> others_;
};

struct CriticalPathRow {
  Owner owner;
  Number step;
  bool warm_up = false;
  Moment start_ns;
  Nanos duration_ns = 0;
  CriticalPath::Parts parts;
  TRACEWICK_FIELDS(owner, step, warm_up, start_ns, duration_ns, parts)
};

struct CriticalPaths {
  std::vector<CriticalPathRow> steps;
  std::map<std::pair<PathPart, trace::Name>, Nanos> by_name;
  TRACEWICK_FIELDS(steps, by_name)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::gpu
