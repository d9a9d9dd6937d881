#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "trace/losses.hpp"
#include "trace/slices.hpp"

namespace tracewick::readers::wick {

/// Finds the launches that got no work, and the work that starts before its launch. It runs while
/// reading, so that it also covers a process that was killed.
class LaunchAudit {
 public:
  /// `failed` is the detail of the calls that returned an error, if there are any.
  LaunchAudit(const trace::Names& names, trace::DetailId failed);

  /// The slices must be sorted, and must outlive this object.
  void add_stream(std::span<const trace::Slice> slices);
  void add_thread(std::span<const trace::Slice> calls) { threads_.push_back(calls); }

  /// Leaves out the launches before `from`, whose work may have been overwritten.
  void count(trace::Nanos from, trace::Losses& losses);

 private:
  using Role = trace::Role;

  [[nodiscard]] Role role_of(const trace::Slice& call) const;
  [[nodiscard]] std::vector<trace::Interval> graph_captures() const;

  const trace::Names& names_;
  trace::DetailId failed_;

  std::vector<std::span<const trace::Slice>> threads_;
  std::vector<std::pair<std::uint64_t, trace::Nanos>> work_;  ///< Link and start.
  bool has_kernels_ = false;
};

}  // namespace tracewick::readers::wick
