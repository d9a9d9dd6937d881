#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/file.hpp"

namespace tracewick::recorder {

/// A stretch of `CLOCK_MONOTONIC`.
struct TimeRange {
  std::chrono::nanoseconds start{0};
  std::chrono::nanoseconds end{0};
};

/// Commands are empty files in the trace folder, so they reach every process and host that shares
/// it. A process leaves the same kind of file for its children. The caller locks.
class Control {
 public:
  struct Request {
    TimeRange stretch;
    bool from_parent = false;
  };

  Control(const std::string& folder, const format::ProcessIdentity& identity);

  /// Checks the command files, and returns the new snapshot requests.
  std::vector<Request> poll();
  [[nodiscard]] bool is_paused() const {
    return own_choice_.value_or(job_paused_ != parent_differs_);
  }

  /// This choice holds until the job is paused or resumed from outside.
  void set_paused(bool paused);
  void ask_children_to_keep(TimeRange stretch);
  /// Removes the command files that this process has left for its children.
  void withdraw();

 private:
  struct Watched {
    std::string path;
    std::chrono::nanoseconds modified{0};
  };

  static std::optional<TimeRange> take_change(Watched& file);
  void tell_children();

  std::string paused_;
  std::string parent_differs_path_;
  std::string own_differs_path_;
  std::string own_snapshot_;
  Watched job_snapshot_;
  Watched parent_snapshot_;

  bool job_paused_ = false;
  bool parent_differs_ = false;
  bool told_differs_ = false;
  bool has_asked_ = false;
  std::optional<bool> own_choice_;
};

}  // namespace tracewick::recorder
