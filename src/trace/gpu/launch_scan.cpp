#include "trace/gpu/launch_scan.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "trace/gpu/open_ranges.hpp"

namespace tracewick::trace::gpu {
namespace {

std::size_t count_of(const DeviceWork& work) {
  std::size_t count = 0;
  for (const Stream& stream : work.streams) count += stream.work.size();
  return count;
}

/// Says which links may have work, so that the many calls that launch nothing are not kept.
class LinkFilter {
 public:
  explicit LinkFilter(const DeviceWork& work) {
    constexpr std::size_t kBitsPerWorkItem = 64;  // So that few other links collide.
    bits_.resize(std::bit_ceil(kBitsPerWorkItem * count_of(work)));
    for (const Stream& stream : work.streams) {
      for (const Work& item : stream.work) bits_[slot(item.link)] = true;
    }
  }
  [[nodiscard]] bool may_have(std::uint64_t link) const { return link != 0 && bits_[slot(link)]; }

 private:
  [[nodiscard]] std::size_t slot(std::uint64_t link) const { return link & (bits_.size() - 1); }
  std::vector<bool> bits_;
};

class ScopeTable {
 public:
  explicit ScopeTable(std::vector<Scope>& scopes) : scopes_(scopes) {}

  std::uint32_t intern(Scope scope) {
    const auto [entry, added] = ids_.try_emplace((std::uint64_t{scope.outer} << 32U) | scope.name,
                                                 static_cast<std::uint32_t>(scopes_.size()));
    if (added) scopes_.push_back(scope);
    return entry->second;
  }

  /// Returns the chain `inner`, nested inside `outer`.
  std::uint32_t join(std::uint32_t outer, std::uint32_t inner) {
    std::vector<NameId> names;
    for (; inner != kNone; inner = scopes_[inner].outer) names.push_back(scopes_[inner].name);
    for (; !names.empty(); names.pop_back()) outer = intern({outer, names.back()});
    return outer;
  }

 private:
  std::vector<Scope>& scopes_;
  std::unordered_map<std::uint64_t, std::uint32_t> ids_;
};

/// Open ranges that become a chain of scopes only when a launch asks.
class OpenScopes {
 public:
  void open(const Slice& slice) {
    close_until(slice.start);
    ranges_.open(slice);
  }
  std::uint32_t at(Nanos time, ScopeTable& table) {
    close_until(time);
    for (const OpenRanges::Range& range : ranges_.list().subspan(chain_.size())) {
      chain_.push_back(table.intern({innermost(), range.name}));
    }
    return innermost();
  }

 private:
  void close_until(Nanos time) {
    chain_.resize(std::min(chain_.size(), ranges_.close_until(time)));
  }
  [[nodiscard]] std::uint32_t innermost() const { return chain_.empty() ? kNone : chain_.back(); }

  OpenRanges ranges_;
  std::vector<std::uint32_t> chain_;
};

class LaunchScan {
 public:
  LaunchScan(const Part& part, const DeviceWork& work, Launches& result)
      : part_(part), links_(work), keeps_records_(!work.notes.empty()), result_(result) {}

  /// The loop's thread must come last, since autograd's launches inherit its annotations.
  void scan(const Track& track, ThreadIndex thread) {
    thread_ = {.thread = thread};
    const bool is_loop = thread == result_.loop;
    if (is_loop) {
      std::ranges::sort(autograd_launches_, std::greater{},
                        [this](std::uint32_t at) { return result_.list[at].time.start; });
    }
    part_.for_each_slice(track, [this](const Slice& slice) { add(slice); });
    if (is_loop) add_loop_annotations_before(kAllTime.end);
  }

 private:
  struct Thread {
    ThreadIndex thread = 0;
    OpenRanges operators;
    OpenRanges functions;  ///< Only the user's functions.
    OpenScopes modules;
    OpenScopes annotations;
    Nanos backward_until = kAllTime.start;
    Slice last_call;
  };

  void add(const Slice& slice) {
    if (slice.has(flag::kInstant)) return;
    const Role role = part_.names.role(slice.name);
    const Category category = part_.names.category(slice.name);
    if (role == Role::kModule) return thread_.modules.open(slice);
    if (category == Category::kOperator) return add_operator(slice, role);
    if (category == Category::kFunction && part_.names.meaning(slice.name).is_users()) {
      thread_.functions.close_until(slice.start);
      return thread_.functions.open(slice);
    }
    const bool is_range = category == Category::kAnnotation || category == Category::kDataWait;
    if (!is_range && !is_api_call(category)) return;
    if (thread_.thread == result_.loop) add_loop_annotations_before(slice.start);
    if (is_range) return thread_.annotations.open(slice);
    add_call(slice, role);
  }

  void add_operator(const Slice& slice, Role role) {
    thread_.operators.close_until(slice.start);
    if (role == Role::kBackward && thread_.thread != result_.loop &&
        slice.start >= thread_.backward_until) {
      result_.backward.push_back({slice.interval(), slice.name});
      thread_.backward_until = slice.end;
    }
    thread_.operators.open(slice);
  }

  void add_call(const Slice& slice, Role role) {
    // A run-time call and the driver call inside it share their link.
    const Slice& last = thread_.last_call;
    if (slice.link != 0 && slice.link == last.link && slice.end <= last.end) return;
    thread_.last_call = slice;
    const bool for_loop = slice.start < thread_.backward_until;
    const WaitCall call{slice.interval(), slice.link, for_loop ? result_.loop : thread_.thread};
    if (waits_for_gpu(role)) result_.host_waits.push_back(call);
    if (role == Role::kStreamWait) result_.stream_waits.push_back(call);
    if (role == Role::kEventRecord && keeps_records_) result_.event_records.push_back(call);
    Launch launch{call.time, call.link, slice.name, call.thread};
    if (!links_.may_have(slice.link)) {
      if (part_.names.role(slice.name) == Role::kKernelLaunch)
        result_.without_work.push_back(launch);
      return;
    }
    thread_.operators.close_until(slice.start);
    if (const auto open = thread_.operators.list(); !open.empty()) {
      launch.innermost_operator = open.back().name;
      launch.operator_detail = open.back().detail;
    }
    thread_.functions.close_until(slice.start);
    if (const auto open = thread_.functions.list(); !open.empty())
      launch.function = open.back().name;
    launch.modules = thread_.modules.at(slice.start, scopes_);
    launch.annotations = thread_.annotations.at(slice.start, scopes_);
    if (for_loop) autograd_launches_.push_back(static_cast<std::uint32_t>(result_.list.size()));
    result_.list.push_back(launch);
  }

  void add_loop_annotations_before(Nanos time) {
    for (; !autograd_launches_.empty(); autograd_launches_.pop_back()) {
      Launch& launch = result_.list[autograd_launches_.back()];
      if (launch.time.start >= time) break;
      launch.annotations =
          scopes_.join(thread_.annotations.at(launch.time.start, scopes_), launch.annotations);
    }
  }

  const Part& part_;
  LinkFilter links_;
  bool keeps_records_;
  Launches& result_;
  ScopeTable scopes_{result_.scopes};

  std::vector<std::uint32_t> autograd_launches_;  // Positions in `list`, the earliest last.
  Thread thread_;
};

}  // namespace

Launches scan_for_launches(const Part& part, const Process& process, const DeviceWork& work) {
  Launches launches;
  const Track* const loop = process.loop_thread();
  if (loop == nullptr) return launches;
  launches.loop = static_cast<ThreadIndex>(loop - process.tracks.data());
  launches.list.reserve(count_of(work));
  LaunchScan scan(part, work, launches);
  for (ThreadIndex thread = 0; thread < process.tracks.size(); ++thread) {
    const Track& track = process.tracks[thread];
    if (track.kind == TrackKind::kThread && &track != loop) scan.scan(track, thread);
  }
  scan.scan(*loop, launches.loop);
  return launches;
}

}  // namespace tracewick::trace::gpu
