#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/compiling.hpp"
#include "trace/losses.hpp"

namespace tracewick::readers::torch_trace {

/// Pairs the begins and ends of one process's timed events. The log does not name their threads, so
/// an event that cannot nest in the compiling thread's stack is put on another thread.
class Stages {
 public:
  /// `context` is the compile id in force on the writing thread. Builds in a pool have none.
  void begin(std::size_t compilation, std::string name, std::string context, trace::Nanos time);
  /// False if no such stage has begun.
  bool end(std::string_view name, std::string_view context, trace::Nanos time);
  void add(std::size_t compilation, std::string name, trace::Interval time, bool open = false);
  /// Sets the time at which the compilation's open stages end if their own ends are missing.
  void bound(std::size_t compilation, trace::Nanos time);

  /// The compilation of the innermost open stage.
  [[nodiscard]] std::optional<std::size_t> running() const;

  void finish(trace::Nanos log_end, std::int64_t pid, std::vector<trace::Compilation>& compilations,
              trace::Losses& losses);

 private:
  struct Stage {
    std::size_t compilation = 0;
    std::string context;
    trace::TimedSpan span;
    bool in_pool = false;
    std::optional<trace::Nanos> bound;
  };

  [[nodiscard]] const Stage* innermost() const;

  std::vector<Stage> stages_;
  std::deque<std::size_t> open_;
};

}  // namespace tracewick::readers::torch_trace
