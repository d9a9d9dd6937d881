#include "readers/wick/launch_audit.hpp"

#include <algorithm>

namespace tracewick::readers::wick {

using trace::Category;
using trace::Nanos;

LaunchAudit::LaunchAudit(const trace::Names& names, trace::DetailId failed)
    : names_(names), failed_(failed) {}

LaunchAudit::Role LaunchAudit::role_of(const trace::Slice& call) const {
  const Role role = names_.role(call.name);
  const bool failed = failed_ != trace::kNoDetail && call.detail == failed_;
  return failed && role != Role::kEndCapture ? Role::kNone : role;
}

void LaunchAudit::add_stream(std::span<const trace::Slice> slices) {
  for (const trace::Slice& slice : slices) {
    const Category category = names_.category(slice.name);
    if (is_device_work(category)) work_.emplace_back(slice.link, slice.start);
    has_kernels_ = has_kernels_ || category == Category::kKernel;
  }
}

/// The times of graph captures, sorted and disjoint. A launch during a capture only adds a node to
/// the graph, even if it comes from another thread, such as autograd's.
std::vector<trace::Interval> LaunchAudit::graph_captures() const {
  std::vector<std::pair<Nanos, Role>> edges;
  for (const std::span<const trace::Slice> calls : threads_) {
    for (const trace::Slice& call : calls) {
      const Role role = role_of(call);
      if (role == Role::kBeginCapture || role == Role::kEndCapture) {
        edges.emplace_back(call.start, role);
      }
    }
  }
  std::ranges::sort(edges);
  std::vector<trace::Interval> captures;
  std::size_t open = 0;
  for (const auto& [time, role] : edges) {
    if (role == Role::kBeginCapture) {
      if (open++ == 0) captures.push_back({time, trace::kAllTime.end});
    } else if (open != 0) {
      if (--open == 0) captures.back().end = time;
    } else if (captures.empty()) {
      captures.push_back({trace::kAllTime.start, time});
    }
  }
  return captures;
}

void LaunchAudit::count(Nanos from, trace::Losses& losses) {
  std::ranges::sort(work_);
  const std::vector<trace::Interval> captures = graph_captures();
  const auto is_captured = [&captures](Nanos time) {
    const auto after = std::ranges::upper_bound(captures, time, {}, &trace::Interval::start);
    return after != captures.begin() && std::prev(after)->contains(time);
  };
  std::uint64_t early = 0;
  std::uint64_t empty = 0;
  for (std::span<const trace::Slice> calls : threads_) {
    // A call and the driver's calls inside it are one launch, whichever of their ids the work has.
    while (!calls.empty()) {
      const trace::Slice& outer = calls.front();
      bool launches = false;
      bool has_work = false;
      do {
        const trace::Slice& call = calls.front();
        calls = calls.subspan(1);
        launches =
            launches || role_of(call) == Role::kKernelLaunch || role_of(call) == Role::kGraphLaunch;
        if (&call != &outer && call.link == outer.link) continue;
        const auto own = std::ranges::equal_range(work_, call.link, {},
                                                  [](const auto& item) { return item.first; });
        has_work = has_work || !own.empty();
        early += std::ranges::lower_bound(own, std::pair(call.link, call.start)) - own.begin();
      } while (!calls.empty() && calls.front().start < outer.end && calls.front().end <= outer.end);
      if (launches && !has_work && outer.start >= from && !is_captured(outer.start)) ++empty;
    }
  }
  losses.add("gpu_before_launch", early);
  losses.add("gpu_launches_without_work", empty);
  // The recorder counts this too, if it gets to stop.
  if (empty != 0 && !has_kernels_ && losses.count("gpu_no_kernels") == 0) {
    losses.add("gpu_no_kernels");
  }
}

}  // namespace tracewick::readers::wick
