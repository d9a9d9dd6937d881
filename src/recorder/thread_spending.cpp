// The part of a `ThreadLog` that serves a budget: what the thread has cost, and the stretches in
// which its calls are left out.

#include <algorithm>
#include <utility>

#include "recorder/thread_log.hpp"

namespace tracewick::recorder {
namespace {

struct BeginCollector : format::IgnoreRecords {
  void begin(Ticks /*delta*/, format::NameId name) { names.push_back(name); }
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type != format::WideBegin::kType) return;
    names.push_back(format::take<format::WideBegin>(payload).value_or(format::WideBegin{}).name);
  }
  std::vector<format::NameId>& names;
};

}  // namespace

void ThreadLog::report_spending() {
  const Settings& settings = recording_->settings();
  if (settings.budget == 0) return;
  if (!is_filtered() && reported_to_ != nullptr) {
    format::walk({reported_to_, lease.cursor}, BeginCollector{{}, unreported_});
    reported_to_ = lease.cursor;
  }
  const CostMeter& costs = recording_->costs();
  std::vector<std::pair<format::NameId, double>> on_extras;
  on_extras.reserve(on_extras_.size());
  for (const auto& [id, ticks] : on_extras_)
    on_extras.emplace_back(id, costs.in_nanoseconds(ticks));
  on_extras_.clear();
  const bool is_hooked = !settings.may_mute && !leaves_calls_out_ && knows_callers_;
  recording_->governor().spend({.begun = unreported_,
                                .on_extras = on_extras,
                                .hooked_time = is_hooked ? take_time_in_python() : 0,
                                .on_detail = costs.in_nanoseconds(std::exchange(on_detail_, 0)),
                                .since = std::exchange(reported_at_, read_clock(CLOCK_MONOTONIC))});
  unreported_.clear();
  if (changes_seen_ != recording_->governor().changes()) base = kClosed;
}

double ThreadLog::take_time_in_python() {
  const format::Split own =
      split_.read(tid_, read_ticks(), slices(), recording_->history().backward()).own;
  const Ticks in_python = own.time - own.operators - own.collectives - own.gc - own.compile;
  const Ticks before = std::exchange(in_python_before_, in_python);
  const std::chrono::nanoseconds cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
  return std::min(
      recording_->costs().in_nanoseconds(std::max(before, in_python) - before),
      static_cast<double>((cpu_time - std::exchange(cpu_time_before_, cpu_time)).count()));
}

void ThreadLog::charge_function(tw_name& name, Ticks time_taken) {
  const format::NameId id = recording_->id_of(name);
  if (id != kMuted) on_extras_[id] += time_taken;
}

bool ThreadLog::may_add_message() {
  // About a millisecond, since asking costs nearly as much as a message.
  constexpr Ticks kPauseAfterARefusal = 2'000'000;
  if (const Ticks now = read_ticks(); now >= no_messages_until_) {
    if (recording_->governor().may_add_message()) return true;
    no_messages_until_ = now + kPauseAfterARefusal;
    messages_left_out_ = recording_->losses().of("messages_left_out");
  }
  if (messages_left_out_) messages_left_out_->add();
  return false;
}

void ThreadLog::leave_calls_out(bool (*stays)(const void* key)) {
  report_spending();
  leaves_calls_out_ = true;
  calibration_interrupted_ = calibrating_;
  suspended_.clear();
  const Ticks now = read_ticks();
  SuspendedStack open = suspend(now);
  std::erase_if(open.entries, [stays](const StackEntry& entry) {
    const format::Category category = entry.name->category;
    if (category == format::Category::kPythonCall) return entry.is_adopted || !stays(entry.key);
    return category == format::Category::kCCall || category == format::Category::kText;
  });
  open.tasks.clear();
  resume(open, now);
}

void ThreadLog::take_calls_in() {
  if (!std::exchange(leaves_calls_out_, false)) return;
  take_time_in_python();
  suspended_.clear();
  staying_ = suspend(read_ticks()).entries;
  knows_callers_ = false;
  callers_origin_ = format::Origin::kResumed;  // A count of calls must not be too high.
  open_or_close_fast_path();
}

bool ThreadLog::resume_staying(const void* key) {
  auto end = std::ranges::find(staying_, key, &StackEntry::key);
  if (key != nullptr && end == staying_.end()) return false;
  if (key != nullptr) ++end;
  SuspendedStack stack{{staying_.begin(), end}};
  staying_.erase(staying_.begin(), end);
  // These are no longer running.
  std::erase_if(stack.entries, [key](const StackEntry& entry) {
    return key == nullptr ? entry.name->category != format::Category::kOperator &&
                                entry.name->category != format::Category::kGarbageCollection
                          : is_call(*entry.name) && entry.key != key;
  });
  resume(stack, read_ticks());
  return true;
}

}  // namespace tracewick::recorder
