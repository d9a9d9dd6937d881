#include "recorder/governor.hpp"

#include <limits>
#include <string>

#include "recorder/recording.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;

constexpr TimeRange kAroundARequest{-10s, 1s};
/// Snapshot priorities. A slow step's is its ratio to the usual step time, such as 3 for a step
/// three times as long. A parent's request ranks like a slow step, which is its usual cause.
constexpr double kPriorityOfARequest = std::numeric_limits<double>::infinity();
constexpr double kPriorityOfAParentsRequest = 2;
/// A run's first changes of step time outrank its slow steps. Later changes rank low, so that a run
/// that keeps changing does not crowd the slow steps out.
constexpr double kPriorityOfAChange = 1000;
constexpr double kPriorityOfALaterChange = 2;
constexpr unsigned kFirstChanges = 8;
/// The prices, in nanoseconds, for sources that could not calibrate.
constexpr Prices kUsualPrices{.call = 30, .operation = 200};

std::atomic<tw_operator_switch> operator_switch = nullptr;
/// Outlives recordings, as the state of torch's callbacks outlives a fork.
std::atomic<bool> operators_are_on = true;
std::atomic<bool> shapes_are_on = false;

void switch_operators(bool on, bool with_shapes) {
  const tw_operator_switch function = operator_switch;
  const bool shapes_change = shapes_are_on.exchange(with_shapes) != with_shapes;
  if ((operators_are_on.exchange(on) != on || shapes_change) && function != nullptr)
    function(on, with_shapes);
}

std::atomic<tw_device_switch> device_switch = nullptr;
std::atomic<bool> devices_are_on = true;

void switch_devices(bool on) {
  const tw_device_switch function = device_switch;
  if (devices_are_on.exchange(on) != on && function != nullptr) function(on);
}

std::chrono::nanoseconds now() { return read_clock(CLOCK_MONOTONIC); }

}  // namespace

void set_operator_switch(tw_operator_switch function) {
  operator_switch = function;
  if (function != nullptr) function(operators_are_on, shapes_are_on);
}

bool has_operators() { return operator_switch != nullptr; }

void set_device_switch(tw_device_switch function) {
  device_switch = function;
  if (function != nullptr) function(devices_are_on);
}

Governor::Governor(Recording& recording, const format::ProcessIdentity& identity)
    : recording_(recording), control_(recording.settings().folder, identity) {
  const Settings& settings = recording.settings();
  if (settings.budget > 0) budget_.emplace(settings.budget, settings.may_mute, now());
  apply();
}

Prices Governor::prices() const {
  Prices prices = recording_.costs().in_nanoseconds();
  if (prices.call == 0) prices.call = kUsualPrices.call;
  if (prices.operation == 0) prices.operation = kUsualPrices.operation;
  return prices;
}

void Governor::spend(const Spending& spent) {
  const std::scoped_lock lock(mutex_);
  if (!budget_) return;
  for (tw_name* const name : recording_.take_new_names()) {
    names_.push_back(name);
    budget_->define(name->category, meaning_of(*name).role);
  }
  const std::vector<format::NameId> mutings = budget_->spend(spent, now(), prices());
  for (const format::NameId id : mutings) recording_.mute(*names_[id]);
  if (!mutings.empty()) ++changes_;
  apply();
}

void Governor::spend_on_devices(std::size_t calls) {
  const std::scoped_lock lock(mutex_);
  if (budget_) budget_->spend_on_devices(calls, prices());
}

bool Governor::may_add_message() {
  const std::scoped_lock lock(mutex_);
  return !budget_ || budget_->may_add_message(now());
}

void Governor::spend_on_message(Ticks time) {
  const std::scoped_lock lock(mutex_);
  if (budget_) budget_->spend_on_message(recording_.costs().in_nanoseconds(time));
}

void Governor::insist_on_detail(bool on) {
  const std::scoped_lock lock(mutex_);
  if (budget_) budget_->detail().insist(on);
  apply();
}

void Governor::forgive_debt() {
  const std::scoped_lock lock(mutex_);
  if (budget_) budget_->detail().forgive();
}

bool Governor::is_over_budget() {
  const std::scoped_lock lock(mutex_);
  return budget_ && budget_->detail().is_in_debt();
}

std::optional<std::int64_t> Governor::count_step(format::Step& mark, const SplitReading& reading) {
  const std::scoped_lock lock(mutex_);
  const std::chrono::nanoseconds end = now();
  const std::optional<StepCounter::Ended> step = steps_.count(mark, end);
  if (!step) return std::nullopt;
  const std::optional<Ticks> busy = recording_.history().add_steps(*step, mark, reading, end);
  recording_.sampler().end_step(*step, reading.tid, busy.has_value());
  if (step->is_first) {
    recording_.chunks().share(std::nullopt);  // A process with steps is not a helper.
    changes_of_pace_ = {};
    recording_.chunks().decide(0);
    counts_passes_ = false;
    shapes_ = {};
    shaped_operators_ = 0;
  }
  samples_shapes_ = shapes_.wants_next(shaped_operators_.exchange(0), end);
  if (busy && !is_paused()) watch_for_change(*step, *busy, end);
  if (budget_) budget_->detail().end_step(end);
  if (step->is_slow && !is_paused()) {
    const TimeRange stretch{end - step->length - step->usual, end + step->usual};
    const auto ratio = std::chrono::duration<double>(step->length) / step->usual;
    keep(stretch, ratio, "step " + std::to_string(step->number) + " was slow");
    control_.ask_children_to_keep(stretch);
  }
  if (const auto& range = recording_.settings().steps) {
    const auto has_just_ended = [&step](std::int64_t number) {
      return step->number - step->count < number && number <= step->number;
    };
    if (has_just_ended(range->first - 1)) control_.set_paused(false);
    if (has_just_ended(range->second)) control_.set_paused(true);
  }
  apply(mark.end);
  return step->number;
}

void Governor::watch_for_change(const StepCounter::Ended& step, Ticks busy,
                                std::chrono::nanoseconds end) {
  using enum ChangeWatch::Verdict;
  const TimeRange time{end - step.length, end};
  const ChangeWatch::Verdict verdict = changes_of_pace_.add(step.number, busy, time);
  if (verdict == kSuspected) recording_.chunks().hold(changes_of_pace_.before());
  if (verdict == kRefuted) recording_.chunks().decide(0);
  if (verdict != kConfirmed) return;
  const double priority =
      ++changes_kept_ <= kFirstChanges ? kPriorityOfAChange : kPriorityOfALaterChange;
  const std::string change =
      " the step time changed, near step " + std::to_string(changes_of_pace_.step());
  // The steps before the change rank higher, since the ring still holds steps from after it.
  recording_.chunks().decide(priority + 1);
  keep(changes_of_pace_.before(), priority + 1, "before" + change);
  keep(time, priority, "after" + change);
}

void Governor::begin_pass() {
  // A job that trains will soon have steps, and its first passes are not typical.
  constexpr unsigned kPassesOfAFirstStep = 16;
  const std::scoped_lock lock(mutex_);
  if (!counts_passes_ || ++passes_ <= (uses_autograd_ ? kPassesOfAFirstStep : 1)) return;
  samples_shapes_ = shapes_.wants_next(shaped_operators_.exchange(0), now());
  apply();
}

void Governor::count_shapes() {
  if (++shaped_operators_ != ShapeSampler::kMostOperators) return;
  const std::scoped_lock lock(mutex_);
  samples_shapes_ = false;
  apply();
}

void Governor::insist_on_shapes(bool on) {
  const std::scoped_lock lock(mutex_);
  insists_on_shapes_ = on;
  apply();
}

void Governor::poll() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [stretch, from_parent] : control_.poll()) {
    keep(stretch, from_parent ? kPriorityOfAParentsRequest : kPriorityOfARequest,
         from_parent ? "a snapshot in its parent" : "tracewick snapshot");
  }
  if (budget_) budget_->detail().pass_time(now());
  apply();
}

void Governor::set_paused(bool paused) {
  const std::scoped_lock lock(mutex_);
  control_.set_paused(paused);
  apply();
}

void Governor::snapshot(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  const TimeRange stretch{now() + kAroundARequest.start, now() + kAroundARequest.end};
  keep(stretch, kPriorityOfARequest, reason);
  control_.ask_children_to_keep(stretch);
}

void Governor::end() {
  const std::scoped_lock lock(mutex_);
  control_.withdraw();
}

void Governor::keep(TimeRange stretch, double priority, std::string_view reason) {
  recording_.add_milestone(format::Snapshot{stretch.start.count(), stretch.end.count()}, reason);
  recording_.chunks().keep(stretch, priority);
}

void Governor::apply(Ticks time) {
  const bool paused = control_.is_paused();
  const bool has_detail = !paused && (!budget_ || budget_->detail().is_on());
  const bool lacks_calls = !has_detail && budget_ && !recording_.settings().may_mute;
  switch_operators(has_detail, samples_shapes_ || insists_on_shapes_);
  switch_devices(has_detail || !budget_);
  wants_calls.store(!lacks_calls, std::memory_order_relaxed);
  std::uint8_t left_out = paused ? format::kPaused : 0;
  if (!has_detail && !paused) {
    left_out = format::kOperatorsLeftOut | (lacks_calls ? format::kCallsLeftOut : 0) |
               (device_switch != nullptr ? format::kDevicesLeftOut : 0);
  }
  const std::uint8_t before = left_out_.exchange(left_out);
  if (before == left_out) return;
  recording_.add_milestone(format::Mode{time, left_out});
  recording_.history().note_mode({time, left_out});
  LossCounters& losses = recording_.losses();
  if (paused) losses.of("paused").add();
  if ((left_out & format::kCallsLeftOut) != 0) losses.of("calls_sampled").add();
  if ((left_out & format::kDevicesLeftOut) != 0) losses.of("gpu_sampled").add();
  if ((left_out & format::kOperatorsLeftOut) != 0 && (!lacks_calls || has_operators()))
    losses.of("operators_sampled").add();
  if ((before == 0) != (left_out == 0)) recording_.note_pause(left_out != 0);
  if (paused == is_paused()) return;
  if (paused) last_pause_ = time;
  ++turns_;
  ++changes_;
}

}  // namespace tracewick::recorder
