#include "analysis/gpu/launch_scan.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "analysis/gpu/open_ranges.hpp"
#include "analysis/host_sweep.hpp"

namespace tracewick::analysis::gpu {
namespace {

using trace::Category;

enum class ScanRole : std::uint8_t {
  kIgnored,
  kOperator,
  kBackward,
  kModule,
  kAnnotation,
  kApiCall,
  kHostWait,
  kStreamWait,
  kEventRecord,
};

ScanRole scan_role_of(const trace::Name& name) {
  const auto has = [&name](std::string_view word) {
    return name.text.find(word) != std::string::npos;
  };
  switch (name.category) {
    case Category::kOperator:
      // Before torch 1.10 the engine had no range of its own around a node.
      return has("autograd::") || has("Backward") ? ScanRole::kBackward : ScanRole::kOperator;
    case Category::kFunction:
      return name.text.starts_with(kModulePrefix) ? ScanRole::kModule : ScanRole::kIgnored;
    case Category::kAnnotation:
    case Category::kDataWait:
      return ScanRole::kAnnotation;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      if (has("ynchronize") || name.text.ends_with("Free")) return ScanRole::kHostWait;
      if (has("StreamWaitEvent")) return ScanRole::kStreamWait;
      return has("EventRecord") ? ScanRole::kEventRecord : ScanRole::kApiCall;
    default:
      return ScanRole::kIgnored;
  }
}

/// Says which links may have work, so that the many calls that launch nothing are not kept.
class LinkFilter {
 public:
  explicit LinkFilter(const DeviceWork& work) {
    std::size_t count = 0;
    for (const Stream& stream : work.streams) count += stream.work.size();
    bits_.resize(std::bit_ceil(64 * count));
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

  /// The chain `inner`, hung below `outer`.
  std::uint32_t join(std::uint32_t outer, std::uint32_t inner) {
    std::vector<trace::NameId> names;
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
  void open(const trace::Slice& slice) {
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
  LaunchScan(const trace::Part& part, const DeviceWork& work, Launches& result)
      : part_(part), links_(work), keeps_records_(!work.notes.empty()), result_(result) {
    roles_.reserve(part.names.size());
    for (trace::NameId id = 0; id < part.names.size(); ++id) {
      roles_.push_back(scan_role_of(part.names[id]));
    }
  }

  /// The loop's thread must come last, since it lends its annotations to autograd's launches.
  void scan(const trace::Track& track, Lane lane) {
    thread_ = {.lane = lane};
    const bool is_loop = lane == result_.loop;
    if (is_loop) {
      std::ranges::sort(borrowers_, std::greater{},
                        [this](std::uint32_t at) { return result_.list[at].time.start; });
    }
    part_.for_each_slice(track, [this](const trace::Slice& slice) { add(slice); });
    if (is_loop) lend_annotations_before(trace::kAllTime.end);
  }

 private:
  struct Thread {
    Lane lane = 0;
    OpenRanges operators;
    OpenScopes modules;
    OpenScopes annotations;
    Nanos backward_until = trace::kAllTime.start;
    trace::Slice last_call;
  };

  void add(const trace::Slice& slice) {
    const ScanRole role = roles_[slice.name];
    if (role == ScanRole::kIgnored || slice.has(trace::flag::kInstant)) return;
    if (role == ScanRole::kModule) return thread_.modules.open(slice);
    if (role == ScanRole::kOperator || role == ScanRole::kBackward)
      return add_operator(slice, role);
    if (thread_.lane == result_.loop) lend_annotations_before(slice.start);
    if (role == ScanRole::kAnnotation) return thread_.annotations.open(slice);
    add_call(slice, role);
  }

  void add_operator(const trace::Slice& slice, ScanRole role) {
    thread_.operators.close_until(slice.start);
    if (role == ScanRole::kBackward && thread_.lane != result_.loop &&
        slice.start >= thread_.backward_until) {
      result_.backward.push_back({slice.interval(), slice.name});
      thread_.backward_until = slice.end;
    }
    thread_.operators.open(slice);
  }

  void add_call(const trace::Slice& slice, ScanRole role) {
    // A run-time call and the driver call inside it share their link.
    const trace::Slice& last = thread_.last_call;
    if (slice.link != 0 && slice.link == last.link && slice.end <= last.end) return;
    thread_.last_call = slice;
    const bool for_loop = slice.start < thread_.backward_until;
    const WaitCall call{slice.interval(), slice.link, for_loop ? result_.loop : thread_.lane};
    if (role == ScanRole::kHostWait) result_.host_waits.push_back(call);
    if (role == ScanRole::kStreamWait) result_.stream_waits.push_back(call);
    if (role == ScanRole::kEventRecord && keeps_records_) result_.event_records.push_back(call);
    if (!links_.may_have(slice.link)) return;

    Launch launch{call.time, call.link, slice.name, call.lane};
    thread_.operators.close_until(slice.start);
    if (const auto open = thread_.operators.list(); !open.empty()) {
      launch.innermost_operator = open.back().name;
      launch.operator_detail = open.back().detail;
    }
    launch.modules = thread_.modules.at(slice.start, scopes_);
    launch.annotations = thread_.annotations.at(slice.start, scopes_);
    if (for_loop) borrowers_.push_back(static_cast<std::uint32_t>(result_.list.size()));
    result_.list.push_back(launch);
  }

  void lend_annotations_before(Nanos time) {
    for (; !borrowers_.empty(); borrowers_.pop_back()) {
      Launch& launch = result_.list[borrowers_.back()];
      if (launch.time.start >= time) break;
      launch.annotations =
          scopes_.join(thread_.annotations.at(launch.time.start, scopes_), launch.annotations);
    }
  }

  const trace::Part& part_;
  LinkFilter links_;
  bool keeps_records_;
  Launches& result_;
  ScopeTable scopes_{result_.scopes};
  std::vector<ScanRole> roles_;
  std::vector<std::uint32_t> borrowers_;  // Launches by autograd's threads, the earliest last.
  Thread thread_;
};

}  // namespace

Launches scan_for_launches(const trace::Part& part, const trace::Process& process,
                           const DeviceWork& work) {
  Launches launches;
  const trace::Track* const loop = loop_thread(process);
  if (loop == nullptr) return launches;
  launches.loop = static_cast<Lane>(loop - process.tracks.data());
  LaunchScan scan(part, work, launches);
  for (Lane lane = 0; lane < process.tracks.size(); ++lane) {
    const trace::Track& track = process.tracks[lane];
    if (track.kind == trace::TrackKind::kThread && &track != loop) scan.scan(track, lane);
  }
  scan.scan(*loop, launches.loop);
  return launches;
}

}  // namespace tracewick::analysis::gpu
