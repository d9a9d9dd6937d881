#include "analysis/host_sweep.hpp"

#include <algorithm>
#include <span>

#include "analysis/causes/probes.hpp"
#include "analysis/collective_waits.hpp"
#include "analysis/stretch_names.hpp"
#include "analysis/tracing_costs.hpp"
#include "trace/stack_sweep.hpp"

namespace tracewick::analysis {
namespace {

using trace::Category;
using trace::Interval;
using trace::Nanos;
using trace::Role;

/// What a thread is doing. A call takes on the highest activity of itself and its callers, so
/// that operators run by a data loader count as loading.
enum class ThreadActivity : std::uint8_t {
  kPython,
  kOperator,
  kSync,
  kBackward,
  kBackwardSync,
  kCollective,
  kData,
  kGc,
  kCompile,
  kBackwardCompile
};

ThreadActivity activity_of(Category category, Role role) {
  switch (category) {
    case Category::kOperator:
      return role == Role::kBackward ? ThreadActivity::kBackward : ThreadActivity::kOperator;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      return waits_for_gpu(role) ? ThreadActivity::kSync : ThreadActivity::kOperator;
    case Category::kDataWait:
      return ThreadActivity::kData;
    case Category::kGarbageCollection:
      return ThreadActivity::kGc;
    case Category::kCompile:
      return ThreadActivity::kCompile;
    default:
      return ThreadActivity::kPython;
  }
}

ThreadActivity in_backward(ThreadActivity activity) {
  if (activity == ThreadActivity::kSync) return ThreadActivity::kBackwardSync;
  return activity == ThreadActivity::kCompile ? ThreadActivity::kBackwardCompile : activity;
}

StepTracingCosts::Part part_of(ThreadActivity activity) {
  using enum StepTracingCosts::Part;
  static constexpr std::array kByActivity{kPython,    kOperators, kElsewhere, kOperators,
                                          kElsewhere, kElsewhere, kData,      kElsewhere,
                                          kElsewhere, kElsewhere};
  return kByActivity[static_cast<std::size_t>(activity)];
}

struct Frame {
  Nanos end;
  trace::NameId name;
  ThreadActivity activity;
  bool inherited;
  bool idles;
  bool has_total_cost;  ///< It is the outermost call of its name, so it adds to the total cost.
};

/// What the sweep needs of a name, side by side for the cache.
struct NameState {
  Nanos counted_until = trace::kAllTime.start;
  std::uint32_t track = ~0U;  ///< `counted_until` is about this track.
  ThreadActivity activity = ThreadActivity::kPython;
  CollectiveWaits::Place place = CollectiveWaits::Place::kWorking;
  Category category = Category::kOther;
  Role role = Role::kNone;
  NameCosts costs;
};

std::vector<NameState> initial_states(const trace::Names& names, const CollectiveWaits& waits,
                                      const trace::Process& process) {
  std::vector<NameState> states(names.size());
  for (trace::NameId id = 0; id < names.size(); ++id) {
    states[id] = {.activity = activity_of(names.category(id), names.role(id)),
                  .place = waits.place_of(id),
                  .category = names.category(id),
                  .role = names.role(id),
                  .costs = NameCosts::of(price_of(names, id, process))};
  }
  return states;
}

SlowestStep slowest_of(const trace::Steps& steps, const HostSweep& host) {
  if (host.slow.positions.empty()) return {};
  const std::size_t at = host.slow.positions.front();
  const Nanos idle = host.idle.empty() ? 0 : host.idle[at];
  return {steps.list[at], steps.list[at].time.length() - idle - host.slow.median};
}

/// What the sweeps of a process's threads share.
struct Shared {
  const trace::Names& names;
  const trace::Steps& steps;
  const CollectiveWaits& waits;
  std::vector<std::uint64_t> blocked_calls;  ///< The sorted links of calls that blocked on a GPU.
  std::vector<NameState> states;
  SweepListener* listener;
  std::span<const trace::Stretch> stretches;
  Probes* probes;
};

class ThreadSweep {
 public:
  ThreadSweep(Shared& shared, const trace::Track& track, bool runs_loop, HostSweep& result)
      : steps_(shared.steps),
        waits_(shared.waits),
        blocked_calls_(shared.blocked_calls),
        track_(track),
        runs_loop_(runs_loop),
        states_(shared.states),
        result_(result),
        listener_(shared.listener),
        probes_(runs_loop ? shared.probes : nullptr),
        stretch_names_(shared.names,
                       shared.stretches.first(runs_loop ? shared.stretches.size() : 0),
                       shared.states, result) {}

  void run(const trace::Part& part, Interval life) {
    life_start_ = life.start;
    sweep_.advance_to(life.start);
    sweep_.push({life.end, kNoName, ThreadActivity::kPython, false, false, false});
    part.scan(track_, [this](const trace::SliceBatch& batch) { add_all(batch); });
    sweep_.finish();
    step_costs_.move_to(trace::kAllTime.end);
    stretch_names_.pass_ends(trace::kAllTime.end, kNoName);
    if (has_foreign_events_ && !has_known_events_) result_.foreign_threads.push_back(&track_);
  }

  void spent(std::span<Frame> stack, Interval time) {
    if (time.end > next_probe_) [[unlikely]]
      probe(stack, time);
    const Frame& frame = stack.back();
    const bool is_plain =
        frame.activity == ThreadActivity::kPython && time.end <= plain_.until && !frame.idles;
    const Nanos in_steps = !is_plain ? account(frame, time) : plain_.in_steps ? time.length() : 0;
    if (frame.name == kNoName) [[unlikely]] {
      // torch's own range is all that an imported trace has of a wait for data.
      if (listener_ != nullptr && time.start < loading_until_)
        listener_->ran_by_itself(loading_range_, {time.start, std::min(time.end, loading_until_)},
                                 runs_loop_);
      return stretch_names_.pass_ends(time.end, kNoName);
    }
    if (listener_ != nullptr)
      listener_->ran_by_itself(cost_name(frame, time), time, in_loop(frame.activity));
    CallTotals& totals = result_.by_name[frame.name];
    totals.self += time.length();
    totals.self_in_steps += in_steps;
    // For a call inherited at a fork, the parent counts the call, and the child adds only its own
    // time.
    if (frame.inherited) totals.total += time.length();
    if (time.end >= stretch_names_.next_end()) [[unlikely]]
      stretch_names_.pass_ends(time.end, frame.name);
  }

  void left(const Frame& frame) {
    if (frame.has_total_cost) states_[frame.name].costs.total += cost_;
  }

 private:
  /// Names the frame below all others, which owns the time outside any call.
  static constexpr trace::NameId kNoName = ~trace::NameId{0};

  /// A fast path for plain Python. Before `until`, such time adds to no share, and no step begins
  /// or ends.
  struct Plain {
    Nanos until = trace::kAllTime.start;
    bool in_steps = false;
  };

  [[gnu::noinline]] void probe(std::span<const Frame> stack, Interval time) {
    probed_stack_.clear();
    Nanos operator_time = 0;
    for (const Frame& frame : stack) {
      if (frame.name == kNoName || frame.inherited || frame.end <= time.start) continue;
      probed_stack_.push_back(frame.name);
      if (operator_time == 0 && frame.activity != ThreadActivity::kPython)
        operator_time = frame.end - operator_start_;
    }
    using enum trace::Context;
    const trace::Context loading = next_probe_ < loading_until_ ? kData : kOwn;
    probes_->take(time.end, probed_stack_, operator_time,
                  next_probe_ < first_batch_until_ ? kLoaderRestart : loading);
    next_probe_ = probes_->next();
  }

  void note_loading(const trace::Slice& slice, Role role) {
    loading_range_ = slice.name;
    const bool starts = role == Role::kLoaderStart;
    if (std::exchange(has_started_loader_, starts) && !starts) first_batch_until_ = slice.end;
  }

  /// Returns the part of `time` that lies in steady steps.
  [[gnu::noinline]] Nanos account(const Frame& frame, Interval time) {
    if (time.start < loading_until_ && frame.activity < ThreadActivity::kData) {
      const Nanos border = std::min(time.end, loading_until_);
      const Nanos loading = share_out(ThreadActivity::kData, {time.start, border});
      return loading + share_out(frame.activity, {border, time.end});
    }
    if (time.end > no_collective_until_ && frame.activity < ThreadActivity::kCollective) {
      const Interval blocked = waits_.within(time, place_of(frame, time));
      no_collective_until_ = waits_.next_start(time.end);
      if (blocked.length() != 0) {
        Nanos in_steps = share_out(frame.activity, {time.start, blocked.start});
        in_steps += share_out(ThreadActivity::kCollective, blocked);
        result_.blocked.add(blocked);
        return in_steps + share_out(frame.activity, {blocked.end, time.end});
      }
    }
    const Nanos in_steps = share_out(frame.activity, time);
    if (frame.idles && frame.activity == ThreadActivity::kPython) add_idle(time);
    if (frame.activity == ThreadActivity::kPython) {
      plain_ = plain_from(time.start);
      plain_.until = std::min(plain_.until, no_collective_until_);
    }
    return in_steps;
  }

  [[nodiscard]] CollectiveWaits::Place place_of(const Frame& frame, Interval time) const {
    using enum CollectiveWaits::Place;
    if (frame.name == kNoName) return kUnknown;
    // Python under an operator, such as a custom backward, works while DDP's buckets travel.
    const bool is_bystander = states_[frame.name].place == kPython &&
                              frame.activity != ThreadActivity::kPython &&
                              !waits_.any_issued({operator_start_, time.end});
    return is_bystander ? kWorking : states_[frame.name].place;
  }

  /// The listener sees a wait for a batch under the loader's name, not that of the `select` inside
  /// it.
  [[nodiscard]] trace::NameId cost_name(const Frame& frame, Interval time) const {
    const bool is_loading = frame.activity == ThreadActivity::kData || time.end <= loading_until_;
    return is_loading && states_[frame.name].role == Role::kIdle ? loading_range_ : frame.name;
  }

  /// Call `share_out` first.
  void add_idle(Interval time) {
    const std::vector<trace::Step>& steps = steps_.list;
    for (std::size_t at = step_; at < steps.size() && steps[at].time.start < time.end; ++at) {
      result_.idle[at] += time.shared_with(steps[at].time);
    }
  }

  /// `share_out` must have come as far as `time`.
  [[nodiscard]] Plain plain_from(Nanos time) const {
    if (!runs_loop_ || step_ == steps_.list.size()) return {trace::kAllTime.end, false};
    const trace::Step& step = steps_.list[step_];
    if (time < step.time.start) return {step.time.start, false};
    return {step.time.end, step.is_steady()};
  }

  [[gnu::flatten]] void add_all(const trace::SliceBatch& batch) {
    for (std::size_t row = 0; row < batch.size(); ++row) add(batch[row]);
  }

  void add(const trace::Slice& slice) {
    NameState& state = states_[slice.name];
    if (slice.has(trace::flag::kInstant)) {
      if (state.category == Category::kCounter) add_sample(slice);
      return;
    }
    const bool inherited = slice.has(trace::flag::kInherited);
    const bool on_stack = state.category != Category::kAnnotation;
    if (on_stack || state.role == Role::kLoaderWait) sweep_.advance_to(slice.start);
    const bool is_outermost = !inherited && count(slice, state);
    if (slice.has(trace::flag::kOpen)) result_.open_calls.push_back({&track_, slice});
    if (!on_stack) return add_range(slice, state.role);
    ThreadActivity activity = inherited ? ThreadActivity::kPython : state.activity;
    if (slice.link != 0 && std::ranges::binary_search(blocked_calls_, slice.link))
      activity = ThreadActivity::kSync;
    const std::span<const Frame> stack = sweep_.stack();
    const ThreadActivity of_caller =
        stack.empty() ? ThreadActivity::kPython : stack.back().activity;
    if (of_caller == ThreadActivity::kBackward) activity = in_backward(activity);
    if (activity != ThreadActivity::kPython) {
      if (of_caller == ThreadActivity::kPython) operator_start_ = slice.start;
      if (activity == ThreadActivity::kData) note_loading(slice, state.role);
    }
    activity = std::max(activity, of_caller);
    charge_price(slice, state, of_caller, activity, is_outermost);
    sweep_.push({slice.end, slice.name, activity, inherited,
                 state.role == Role::kIdle && counts_idle_, is_outermost});
    if (listener_ != nullptr && !slice.has(trace::flag::kInherited | trace::flag::kContinued))
      listener_->called(slice, in_loop(activity));
  }

  /// Call this before the slice is pushed.
  void charge_price(const trace::Slice& slice, NameState& state, ThreadActivity of_caller,
                    ThreadActivity activity, bool is_outermost) {
    const std::span<const Frame> stack = sweep_.stack();
    const std::int64_t half_price = began_here(slice) ? state.costs.half_price : 0;
    if (half_price != 0) {
      if (!stack.empty() && stack.back().name != kNoName)
        states_[stack.back().name].costs.self += half_price;
      state.costs.self += half_price;
      step_costs_.add(slice.start, part_of(of_caller), part_of(activity), half_price);
    }
    if (is_outermost) state.costs.total -= cost_ + half_price;
    cost_ += 2 * half_price;
  }

  /// False if the cost of recording the slice's start fell in another process, or in a time that
  /// the trace does not hold.
  [[nodiscard]] bool began_here(const trace::Slice& slice) const {
    if (slice.flags == 0) return true;
    return !slice.has(trace::flag::kInherited | trace::flag::kContinued) &&
           (!slice.has(trace::flag::kClipped) || slice.start > life_start_);
  }

  void add_range(const trace::Slice& slice, Role role) {
    if (slice.flags == 0 && role == Role::kNone)
      result_.spans[slice.name].add(slice.end - slice.start);
    if (role != Role::kLoaderWait) return;
    loading_until_ = std::max(loading_until_, slice.end);
    loading_range_ = slice.name;
    if (listener_ != nullptr) listener_->called(slice, runs_loop_);
    plain_ = {};
  }

  [[nodiscard]] bool in_loop(ThreadActivity activity) const {
    return runs_loop_ || activity == ThreadActivity::kBackward ||
           activity == ThreadActivity::kBackwardSync ||
           activity == ThreadActivity::kBackwardCompile;
  }

  void add_sample(const trace::Slice& sample) {
    trace::Slice& peak = result_.peaks.try_emplace(sample.name, sample).first->second;
    if (sample.counter_value() > peak.counter_value()) peak = sample;
  }

  /// Adds the slice to its name's totals. Returns false if it lies within another call of that
  /// name.
  bool count(const trace::Slice& slice, NameState& state) {
    CallTotals& totals = result_.by_name[slice.name];
    if (!slice.has(trace::flag::kContinued)) ++totals.calls;
    if (state.track != track_.id) [[unlikely]]
      meet(slice.name, state);
    if (slice.end <= state.counted_until) return false;
    const Nanos time = slice.end - std::max(slice.start, state.counted_until);
    totals.total += time;
    state.counted_until = slice.end;
    if (state.role == Role::kFetch) fetching_until_ = slice.end;
    if (slice.end <= fetching_until_) totals.total_in_loading += time;
    constexpr Nanos kLongCallOneIn = 3;  // A shorter call explains too little of the excess.
    if (time > result_.slowest.excess / kLongCallOneIn) add_long_call(slice);
    return true;
  }

  /// Called for a name's first slice on this track.
  void meet(trace::NameId name, NameState& state) {
    if (state.category != Category::kAnnotation) stretch_names_.watch(name);
    state.counted_until = trace::kAllTime.start;
    state.track = track_.id;
    (state.category == Category::kOther ? has_foreign_events_ : has_known_events_) = true;
    if (state.category == Category::kFunction || state.category == Category::kOperator)
      result_.runs_python = true;
  }

  void add_long_call(const trace::Slice& slice) {
    const Interval step = result_.slowest.step.time;
    if (runs_loop_ && step.start <= slice.start && slice.end <= step.end) {
      result_.slowest.long_calls.push_back(slice);
    }
  }

  /// Returns the part of `time` that lies in steady steps.
  Nanos share_out(ThreadActivity activity, Interval time) {
    if (!in_loop(activity)) return 0;
    Nanos Shares::* const share = share_for(activity);
    if (share != nullptr) result_.whole.*share += result_.held.within(time);

    const std::vector<trace::Step>& steps = steps_.list;
    while (step_ < steps.size() && steps[step_].time.end <= time.start) ++step_;
    Nanos in_steps = 0;
    for (std::size_t at = step_; at < steps.size() && steps[at].time.start < time.end; ++at) {
      const Nanos shared = time.shared_with(steps[at].time);
      if (share != nullptr) result_.by_step[at].*share += shared;
      if (steps[at].is_steady()) in_steps += shared;
    }
    return in_steps;
  }

  [[nodiscard]] Nanos Shares::* share_for(ThreadActivity activity) const {
    switch (activity) {
      case ThreadActivity::kOperator:
        return &Shares::operators;
      case ThreadActivity::kSync:
        return &Shares::sync;
      case ThreadActivity::kBackward:
        return runs_loop_ ? &Shares::operators : &Shares::backward_elsewhere;
      case ThreadActivity::kBackwardSync:
        return runs_loop_ ? &Shares::sync : &Shares::sync_elsewhere;
      case ThreadActivity::kCollective:
        return &Shares::collectives;
      case ThreadActivity::kData:
        return &Shares::data;
      case ThreadActivity::kGc:
        return &Shares::gc;
      case ThreadActivity::kCompile:
      case ThreadActivity::kBackwardCompile:
        return runs_loop_ ? &Shares::compile : &Shares::compile_elsewhere;
      case ThreadActivity::kPython:
        break;
    }
    return nullptr;
  }

  const trace::Steps& steps_;
  const CollectiveWaits& waits_;
  const std::vector<std::uint64_t>& blocked_calls_;
  const trace::Track& track_;
  bool runs_loop_;
  std::vector<NameState>& states_;
  HostSweep& result_;
  SweepListener* listener_;
  Probes* probes_;
  Nanos next_probe_ = probes_ == nullptr ? trace::kAllTime.end : probes_->next();
  std::vector<trace::NameId> probed_stack_;
  bool has_started_loader_ = false;
  Nanos first_batch_until_ = trace::kAllTime.start;
  StretchNames<NameState> stretch_names_;
  trace::StackSweep<Frame, ThreadSweep> sweep_{*this};
  Nanos loading_until_ = trace::kAllTime.start;
  trace::NameId loading_range_ = 0;
  Nanos no_collective_until_ = runs_loop_ ? trace::kAllTime.start : trace::kAllTime.end;
  Nanos life_start_ = 0;
  Nanos operator_start_ = 0;  // The start of the outermost operator on the stack.
  bool counts_idle_ = runs_loop_ && !result_.idle.empty();
  bool has_known_events_ = false;
  bool has_foreign_events_ = false;
  Nanos fetching_until_ = trace::kAllTime.start;
  std::size_t step_ = 0;
  Plain plain_;
  std::int64_t cost_ = 0;  // The recording cost of all slices so far.
  StepTracingCosts step_costs_{steps_.list, runs_loop_, result_};
};

/// The links of the calls that waited for a device, although their names do not say so.
std::vector<std::uint64_t> blocked_calls(const trace::gpu::Activity* gpu) {
  std::vector<std::uint64_t> links;
  if (gpu == nullptr) return links;
  for (const trace::gpu::WaitCall& wait : gpu->launches.host_waits) {
    if (wait.work != nullptr) links.push_back(wait.link);
  }
  for (const trace::gpu::Launch& launch : gpu->launches.list) {
    if (launch.met_full_queue) links.push_back(launch.link);
  }
  std::ranges::sort(links);
  return links;
}

HostSweep empty_sweep(const trace::Part& part, const trace::Process& process,
                      const trace::Steps& steps) {
  HostSweep result{.by_name = std::vector<CallTotals>(part.names.size()),
                   .by_step = std::vector<Shares>(steps.list.size())};
  if (!steps.trains) result.idle.resize(steps.list.size());
  result.runs_python = process.costs || !process.steps.list.empty();
  if (const trace::Track* const loop = process.loop_thread())
    result.held = trace::HeldTime(process, *loop);
  return result;
}

}  // namespace

HostSweep sweep_host(const trace::Part& part, const trace::Process& process,
                     const trace::gpu::Activity* gpu, SweepListener* listener,
                     std::span<const trace::Stretch> stretches, Probes* probes) {
  trace::Steps stand_ins;
  for (const trace::Stretch& stretch : stretches) {
    if (stretch.steps == 0) stand_ins.list.emplace_back(0, stretch.time, trace::StepKind::kWarmUp);
  }
  const trace::Steps& steps = process.steps.list.empty() ? stand_ins : process.steps;
  HostSweep result = empty_sweep(part, process, steps);
  const trace::Track* const loop = process.loop_thread();
  if (loop == nullptr) return result;
  const CollectiveWaits waits(part.names, process);
  Shared shared{
      part.names, steps,     waits, blocked_calls(gpu), initial_states(part.names, waits, process),
      listener,   stretches, probes};
  result.slow = trace::slow_steps(process.steps);
  result.slowest = slowest_of(process.steps, result);
  ThreadSweep(shared, *loop, true, result).run(part, process.time);
  result.self_on_loop.reserve(result.by_name.size());
  for (const CallTotals& totals : result.by_name) result.self_on_loop.push_back(totals.self);
  for (const trace::Track& track : process.tracks) {
    if (track.kind == trace::TrackKind::kThread && &track != loop)
      ThreadSweep(shared, track, false, result).run(part, process.time);
  }
  for (trace::NameId id = 0; id < result.by_name.size(); ++id) {
    result.by_name[id].total_cost = shared.states[id].costs.total / NameCosts::kScale;
    result.by_name[id].self_cost = shared.states[id].costs.self / NameCosts::kScale;
  }

  // Only now is it known how much of each step was idle, and so which was really the slowest.
  if (std::ranges::all_of(result.idle, [](Nanos idle) { return idle == 0; })) return result;
  result.slow = trace::slow_steps(process.steps, result.idle);
  const SlowestStep slowest = slowest_of(process.steps, result);
  if (slowest.excess == 0) result.slowest = {};
  if (slowest.excess != result.slowest.excess) {
    HostSweep again = empty_sweep(part, process, steps);
    again.slowest = slowest;
    shared.states = initial_states(part.names, waits, process);
    shared.listener = nullptr;
    shared.stretches = {};
    shared.probes = nullptr;
    ThreadSweep(shared, *loop, true, again).run(part, process.time);
    result.slowest = std::move(again.slowest);
  }
  return result;
}

}  // namespace tracewick::analysis
