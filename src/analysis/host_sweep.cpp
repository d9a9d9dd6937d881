#include "analysis/host_sweep.hpp"

#include <algorithm>
#include <span>

#include "analysis/collective_waits.hpp"
#include "trace/stack_sweep.hpp"

namespace tracewick::analysis {
namespace {

using trace::Category;
using trace::Interval;
using trace::Nanos;

/// What a thread is doing. A call takes on the highest activity of itself and its callers, so
/// that operators run by a data loader count as loading.
enum class Activity : std::uint8_t {
  kPython,
  kOperator,
  kSync,
  kBackward,
  kCollective,
  kData,
  kGc,
  kCompile,
  kBackwardCompile
};

Activity activity_of(const trace::Name& name) {
  switch (name.category) {
    case Category::kOperator:
      return name.text.starts_with("autograd::engine::") ? Activity::kBackward
                                                         : Activity::kOperator;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      return name.text.find("Synchronize") == std::string::npos ? Activity::kOperator
                                                                : Activity::kSync;
    case Category::kDataWait:
      return Activity::kData;
    case Category::kGarbageCollection:
      return Activity::kGc;
    case Category::kCompile:
      return Activity::kCompile;
    default:
      return Activity::kPython;
  }
}

struct Frame {
  Nanos end;
  trace::NameId name;
  Activity activity;
  bool inherited;
};

/// What the sweep needs of a name, side by side for the cache.
struct NameState {
  Nanos counted_until = trace::kAllTime.start;
  std::uint32_t track = 0;  ///< `counted_until` is about this track.
  Activity activity = Activity::kPython;
  CollectiveWaits::Place place = CollectiveWaits::Place::kWorking;
  bool on_stack = true;
  bool marks_loading = false;
  bool is_counter = false;
  bool fetches = false;
};

std::vector<NameState> initial_states(const trace::Names& names) {
  std::vector<NameState> states(names.size());
  for (trace::NameId id = 0; id < names.size(); ++id) {
    const trace::Name& name = names[id];
    states[id].activity = activity_of(name);
    states[id].place = CollectiveWaits::place_of(name);
    states[id].is_counter = name.category == Category::kCounter;
    states[id].on_stack = name.category != Category::kAnnotation;
    // torch's own range is all that an imported trace has of a wait for data.
    states[id].marks_loading = name.text.starts_with("enumerate(DataLoader)");
    states[id].fetches = name.text.ends_with("fetch") && name.file.ends_with("/_utils/fetch.py");
  }
  return states;
}

SlowestStep slowest_of(const trace::Steps& steps) {
  std::vector<trace::Step> steady = steps.steady();
  if (steady.empty()) return {};
  const auto length = [](const trace::Step& step) { return step.time.length(); };
  const trace::Step slowest = *std::ranges::max_element(steady, {}, length);
  const auto middle = steady.begin() + ((std::ssize(steady) - 1) / 2);
  std::ranges::nth_element(steady, middle, {}, length);
  const Nanos excess = length(slowest) - length(*middle);
  return excess > length(*middle) / 4 ? SlowestStep{slowest, excess} : SlowestStep{};
}

class ThreadSweep {
 public:
  ThreadSweep(const trace::Steps& steps, const CollectiveWaits& waits, const trace::Track& track,
              bool runs_loop, std::vector<NameState>& states, HostSweep& result,
              SweepListener* listener)
      : steps_(steps),
        waits_(waits),
        track_(track),
        runs_loop_(runs_loop),
        states_(states),
        result_(result),
        listener_(listener) {}

  void run(const trace::Part& part, Interval life) {
    sweep_.advance_to(life.start);
    sweep_.push({life.end, kNoName, Activity::kPython, false});
    part.scan(track_, [this](const trace::SliceBatch& batch) { add_all(batch); });
    sweep_.finish();
  }

  void spent(std::span<Frame> stack, Interval time) {
    const Frame& frame = stack.back();
    const bool is_plain = frame.activity == Activity::kPython && time.end <= plain_.until;
    const Nanos in_steps = !is_plain ? account(frame, time) : plain_.in_steps ? time.length() : 0;
    if (frame.name == kNoName) return;
    if (listener_ != nullptr) listener_->ran_by_itself(frame.name, time, in_loop(frame.activity));
    CallTotals& totals = result_.by_name[frame.name];
    totals.self += time.length();
    totals.self_in_steps += in_steps;
    // The parent counts the call itself; the child adds only what it did there.
    if (frame.inherited) totals.total += time.length();
  }

 private:
  /// Names the frame below all others, which owns the time outside any call.
  static constexpr trace::NameId kNoName = ~trace::NameId{0};

  /// Until this time, plain Python has no share to add to, and no step begins or ends.
  struct Plain {
    Nanos until = trace::kAllTime.start;
    bool in_steps = false;
  };

  /// Returns the part of `time` that lies in steady steps.
  [[gnu::noinline]] Nanos account(const Frame& frame, Interval time) {
    if (time.start < loading_until_ && frame.activity < Activity::kData) {
      const Nanos border = std::min(time.end, loading_until_);
      const Nanos loading = share_out(Activity::kData, {time.start, border});
      return loading + share_out(frame.activity, {border, time.end});
    }
    if (!waits_.empty() && runs_loop_ && frame.activity < Activity::kCollective) {
      const Interval blocked =
          waits_.within(time, frame.name == kNoName ? CollectiveWaits::Place::kPython
                                                    : states_[frame.name].place);
      Nanos in_steps = share_out(frame.activity, {time.start, blocked.start});
      in_steps += share_out(Activity::kCollective, blocked);
      return in_steps + share_out(frame.activity, {blocked.end, time.end});
    }
    const Nanos in_steps = share_out(frame.activity, time);
    if (frame.activity == Activity::kPython) plain_ = plain_from(time.start);
    return in_steps;
  }

  /// `share_out` must have come as far as `time`.
  [[nodiscard]] Plain plain_from(Nanos time) const {
    if (!runs_loop_ || step_ == steps_.list.size()) return {trace::kAllTime.end, false};
    const trace::Step& step = steps_.list[step_];
    if (time < step.time.start) return {step.time.start, false};
    return {step.time.end, !step.warm_up};
  }

  [[gnu::flatten]] void add_all(const trace::SliceBatch& batch) {
    for (std::size_t row = 0; row < batch.size(); ++row) add(batch[row]);
  }

  void add(const trace::Slice& slice) {
    NameState& state = states_[slice.name];
    if (slice.has(trace::flag::kInstant)) {
      if (state.is_counter) add_sample(slice);
      return;
    }
    const bool inherited = slice.has(trace::flag::kInherited);
    if (!inherited) count(slice, state);
    if (slice.has(trace::flag::kOpen)) result_.open_calls.push_back({track_.tid, slice});
    if (!state.on_stack && !state.marks_loading) return;

    sweep_.advance_to(slice.start);
    if (state.marks_loading) {
      loading_until_ = std::max(loading_until_, slice.end);
      plain_ = {};
    }
    if (!state.on_stack) return;
    Activity activity = inherited ? Activity::kPython : state.activity;
    const std::span<const Frame> stack = sweep_.stack();
    const Activity of_caller = stack.empty() ? Activity::kPython : stack.back().activity;
    if (activity == Activity::kCompile && of_caller == Activity::kBackward) {
      activity = Activity::kBackwardCompile;
    }
    activity = std::max(activity, of_caller);
    sweep_.push({slice.end, slice.name, activity, inherited});
    if (listener_ != nullptr && !inherited) listener_->called(slice, in_loop(activity));
  }

  [[nodiscard]] bool in_loop(Activity activity) const {
    return runs_loop_ || activity == Activity::kBackward || activity == Activity::kBackwardCompile;
  }

  void add_sample(const trace::Slice& sample) {
    trace::Slice& peak = result_.peaks.try_emplace(sample.name, sample).first->second;
    if (sample.counter_value() > peak.counter_value()) peak = sample;
  }

  void count(const trace::Slice& slice, NameState& state) {
    CallTotals& totals = result_.by_name[slice.name];
    if (!slice.has(trace::flag::kContinued)) ++totals.calls;
    if (state.track != track_.id) state.counted_until = trace::kAllTime.start;
    state.track = track_.id;
    if (slice.end <= state.counted_until) return;
    const Nanos time = slice.end - std::max(slice.start, state.counted_until);
    totals.total += time;
    state.counted_until = slice.end;
    if (state.fetches) fetching_until_ = slice.end;
    if (slice.end <= fetching_until_) totals.total_in_loading += time;
    if (time > result_.slowest.excess / 3) add_long_call(slice);
  }

  void add_long_call(const trace::Slice& slice) {
    const Interval step = result_.slowest.step.time;
    if (runs_loop_ && step.start <= slice.start && slice.end <= step.end) {
      result_.slowest.long_calls.push_back(slice);
    }
  }

  /// Returns the part of `time` that lies in steady steps.
  Nanos share_out(Activity activity, Interval time) {
    if (!in_loop(activity)) return 0;
    Nanos Shares::* const share = share_for(activity);
    if (share != nullptr) result_.whole.*share += result_.detail.within(time);

    const std::vector<trace::Step>& steps = steps_.list;
    while (step_ < steps.size() && steps[step_].time.end <= time.start) ++step_;
    Nanos in_steps = 0;
    for (std::size_t at = step_; at < steps.size() && steps[at].time.start < time.end; ++at) {
      const Nanos shared = time.shared_with(steps[at].time);
      if (share != nullptr) result_.by_step[at].*share += shared;
      if (!steps[at].warm_up) in_steps += shared;
    }
    return in_steps;
  }

  [[nodiscard]] Nanos Shares::* share_for(Activity activity) const {
    switch (activity) {
      case Activity::kOperator:
        return &Shares::operators;
      case Activity::kSync:
        return &Shares::sync;
      case Activity::kBackward:
        return runs_loop_ ? &Shares::operators : &Shares::backward_elsewhere;
      case Activity::kCollective:
        return &Shares::collectives;
      case Activity::kData:
        return &Shares::data;
      case Activity::kGc:
        return &Shares::gc;
      case Activity::kCompile:
      case Activity::kBackwardCompile:
        return runs_loop_ ? &Shares::compile : &Shares::compile_elsewhere;
      case Activity::kPython:
        break;
    }
    return nullptr;
  }

  const trace::Steps& steps_;
  const CollectiveWaits& waits_;
  const trace::Track& track_;
  bool runs_loop_;
  std::vector<NameState>& states_;
  HostSweep& result_;
  SweepListener* listener_;
  trace::StackSweep<Frame, ThreadSweep> sweep_{*this};
  Nanos loading_until_ = trace::kAllTime.start;
  Nanos fetching_until_ = trace::kAllTime.start;
  std::size_t step_ = 0;
  Plain plain_;
};

}  // namespace

const trace::Track* loop_thread(const trace::Process& process) {
  const std::int64_t tid = process.steps.list.empty() ? process.pid : process.steps.tid;
  const trace::Track* first = nullptr;
  for (const trace::Track& track : process.tracks) {
    if (track.kind != trace::TrackKind::kThread) continue;
    if (track.tid == tid) return &track;
    if (first == nullptr) first = &track;
  }
  return first;
}

HostSweep sweep_host(const trace::Part& part, const trace::Process& process,
                     SweepListener* listener) {
  HostSweep result;
  result.by_name.resize(part.names.size());
  result.by_step.resize(process.steps.list.size());
  result.slowest = slowest_of(process.steps);
  std::vector<NameState> states = initial_states(part.names);
  const CollectiveWaits waits(process);
  const trace::Track* const loop = loop_thread(process);
  if (loop != nullptr) result.detail = Detail(process, *loop);
  for (const trace::Track& track : process.tracks) {
    if (track.kind != trace::TrackKind::kThread) continue;
    ThreadSweep(process.steps, waits, track, &track == loop, states, result, listener)
        .run(part, process.time);
  }
  return result;
}

}  // namespace tracewick::analysis
