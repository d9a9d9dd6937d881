#include "recorder/stack_viewer.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace tracewick::recorder {
namespace {

using trace::Context;

constexpr std::size_t kMostOtherThreads = 16;
constexpr std::chrono::microseconds kLeastBackgroundTime{200};

}  // namespace

trace::FrameFacts facts_of_name(tw_name& name) {
  using enum format::Category;
  switch (name.category) {
    case kPythonCall:
    case kCCall:
      return trace::spellings::facts_of_function(name.text, name.file, meaning_of(name));
    case kOperator:
      return trace::spellings::facts_of_operator(meaning_of(name).role);
    case kDataWait:
      return {trace::spellings::context_of_role(meaning_of(name).role)};
    case kGarbageCollection:
      return {Context::kGc};
    case kCompile:
      return {Context::kCompile};
    default:
      return {};
  }
}

const trace::FrameFacts& StackViewer::facts_of(tw_name& name) {
  const auto known = facts_.find(&name);
  return known != facts_.end() ? known->second : facts_[&name] = facts_of_name(name);
}

bool StackViewer::look_at(const tw_interpreter& interpreter, std::uint32_t tid) {
  {
    const std::scoped_lock lock(threads_.mutex);
    const auto log = std::ranges::find(threads_.logs, tid, &ThreadLog::tid);
    if (log == threads_.logs.end()) return false;
    (*log)->copy_to(view_, true);
  }
  unrecorded_.complete(interpreter, view_, step_);
  // On average, a sample lands halfway through an operator.
  const format::ClockSample now = sample_clocks();
  const Ticks tiny = to_ticks(std::chrono::nanoseconds(trace::kTinyOperatorNs), started_, now) / 2;
  summary_.clear();
  for (std::size_t at = 0; at < view_.stack.size(); ++at) {
    const StackEntry& entry = view_.stack[at];
    if (entry.name == nullptr || entry.origin == format::Origin::kInherited) continue;
    summary_.add(at, facts_of(*entry.name), entry.start + tiny > view_.seen);
  }
  if (view_.awaits_first_batch) summary_.raise_to(Context::kLoaderRestart);
  return true;
}

std::vector<ThreadView> StackViewer::other_threads(std::uint32_t loop_tid) {
  std::vector<ThreadView> views;
  {
    const std::scoped_lock lock(threads_.mutex);
    for (const ThreadLog* const log : threads_.logs) {
      if (log->tid() != loop_tid) log->copy_to(views.emplace_back(), false);
    }
  }
  std::ranges::sort(views, std::greater{}, &ThreadView::last_event);
  views.resize(std::min(views.size(), kMostOtherThreads));
  return views;
}

format::SiteFrame StackViewer::innermost_frame(const tw_interpreter& interpreter) {
  const StackEntry* found = nullptr;
  for (const StackEntry& entry : view_.stack) {
    if (entry.name != nullptr && entry.name->category == format::Category::kPythonCall)
      found = &entry;
  }
  if (const auto own = summary_.innermost_user()) found = &view_.stack[*own];
  if (found == nullptr) return {};
  format::SiteFrame frame{found->name->id};
  interpreter.find_lines(view_.interpreter_thread, &found->key, &frame.line, 1);
  return frame;
}

StackViewer::Place StackViewer::gil_holder(const tw_interpreter& interpreter,
                                           std::uint32_t loop_tid) {
  for (const ThreadView& other : other_threads(loop_tid)) {
    if (interpreter.holds_gil(other.interpreter_thread) && look_at(interpreter, other.tid))
      return {innermost_frame(interpreter), other.tid};
  }
  return {};
}

StackViewer::Place StackViewer::working_thread(const tw_interpreter& interpreter,
                                               std::uint32_t loop_tid) {
  for (const ThreadView& other : other_threads(loop_tid)) {
    if (!look_at(interpreter, other.tid) || summary_.waits()) continue;
    if (const format::SiteFrame frame = innermost_frame(interpreter); frame.name != 0)
      return {frame, other.tid};
  }
  return {};
}

void StackViewer::note_line(Ticks call_start, std::uint32_t line) {
  format::RunningLine& stored = table_.figures().line;
  if (line == 0) call_start = 0;
  const bool is_same_step = std::exchange(step_of_line_, step_) == step_;
  if (!is_same_step || stored.call_start != call_start || stored.line != line) {
    __atomic_store_n(&stored.call_start, 0, __ATOMIC_SEQ_CST);
    stored.since = view_.seen;
    stored.line = line;
  }
  stored.seen = view_.seen;
  __atomic_store_n(&stored.call_start, call_start, __ATOMIC_RELEASE);
}

void StackViewer::guess_operator(const tw_interpreter& interpreter,
                                 const ThreadMeter::Reading& reading) {
  const bool waits_for_workers =
      reading.call == trace::WaitCall::kFutex && is_model(summary_.context()) && !summary_.waits();
  const bool is_running = reading.state == trace::ThreadState::kRunning;
  if ((!is_running && !waits_for_workers) || interpreter.holds_gil(view_.interpreter_thread))
    return;
  bool is_tiny = false;
  const auto until =
      read_clock(CLOCK_MONOTONIC) + std::chrono::nanoseconds(trace::kTinyOperatorNs / 2);
  while (!is_tiny && read_clock(CLOCK_MONOTONIC) < until)
    is_tiny = interpreter.holds_gil(view_.interpreter_thread);
  summary_.add_unnamed_operator(is_tiny);
}

bool StackViewer::sample_loop(const tw_interpreter& interpreter, std::uint32_t tid,
                              const ThreadMeter::Reading& reading, std::uint64_t step,
                              std::uint8_t left_out) {
  step_ = step;
  if (!look_at(interpreter, tid)) return false;
  if ((left_out & format::kOperatorsLeftOut) != 0 && has_operators())
    guess_operator(interpreter, reading);
  unrecorded_.take_sample(view_, std::chrono::nanoseconds(reading.clocks.wall_ns), true);
  const bool moves_unseen = reading.state == trace::ThreadState::kRunning &&
                            std::ranges::any_of(view_.stack, &StackEntry::hidden);
  // The innermost function comes first, also where it is not among those of the site.
  std::array<const void*, trace::kMostSiteFrames + 1> keys{};
  std::array<std::uint32_t, trace::kMostSiteFrames + 1> lines{};
  const std::span<const std::size_t> users = summary_.users();
  const std::optional<std::size_t> innermost = summary_.innermost_user();
  std::size_t count = 0;
  if (innermost && (users.empty() || users.back() != *innermost))
    keys[count++] = view_.stack[*innermost].key;
  for (std::size_t at = users.size(); at-- > 0;) keys[count++] = view_.stack[users[at]].key;
  if (!interpreter.find_lines(view_.interpreter_thread, keys.data(), lines.data(), count))
    table_.figures().hidden |= format::kLinesHidden;
  note_line(innermost ? view_.stack[*innermost].start : 0, lines[0]);
  if (left_out != format::kPaused) add_site(interpreter, reading, std::span(lines).first(count));
  return moves_unseen;
}

/// The last of `lines` are those of the site's functions, innermost first.
void StackViewer::add_site(const tw_interpreter& interpreter, const ThreadMeter::Reading& reading,
                           std::span<const std::uint32_t> lines) {
  const std::uint32_t tid = view_.tid;
  const std::span<const std::size_t> users = summary_.users();
  format::SiteKey key{.context = static_cast<std::uint8_t>(summary_.context()),
                      .within = static_cast<std::uint8_t>(summary_.within()),
                      .work = static_cast<std::uint8_t>(summary_.work()),
                      .state = static_cast<std::uint8_t>(reading.state),
                      .call = static_cast<std::uint8_t>(reading.call)};
  // Start-up would otherwise fill the table.
  if (summary_.context() != Context::kImport && summary_.context() != Context::kCompile) {
    for (std::size_t at = 0; at < users.size(); ++at)
      key.frames[at] = {view_.stack[users[at]].name->id, lines[lines.size() - 1 - at]};
    if (const auto callee = summary_.callee()) key.callee = view_.stack[*callee].name->id;
  }
  const bool is_own =
      summary_.context() == Context::kOwn || summary_.context() == Context::kOwnInModel;
  Place other;
  if (reading.state == trace::ThreadState::kGil) {
    other = gil_holder(interpreter, tid);
  } else if (is_own && (reading.call == trace::WaitCall::kFutex ||
                        (summary_.waits() && (reading.hidden & format::kSystemCallsHidden) != 0))) {
    other = working_thread(interpreter, tid);
  }
  key.other = other.frame;
  const format::ThreadClocks& clocks = reading.clocks;
  table_.add(key, other.tid,
             std::max<std::int64_t>(0, clocks.wall_ns - clocks.stopped_ns - clocks.throttled_ns));
}

void StackViewer::sample_other_threads(const tw_interpreter& interpreter, std::uint32_t loop_tid) {
  const auto before = std::exchange(cpu_times_, {});
  const format::ClockSample last = std::exchange(others_sampled_, sample_clocks());
  unrecorded_.forget_before(last.ticks);
  for (const ThreadView& other : other_threads(loop_tid)) {
    const std::optional<std::chrono::nanoseconds> time = cpu_time_of(other.tid);
    if (!time) continue;
    cpu_times_[other.tid] = *time;
    const auto earlier = before.find(other.tid);
    const bool has_worked =
        earlier != before.end() && *time - earlier->second >= kLeastBackgroundTime;
    if ((!has_worked && !unrecorded_.may_lack_any(other)) || !look_at(interpreter, other.tid))
      continue;
    unrecorded_.take_sample(
        view_, std::chrono::nanoseconds(others_sampled_.monotonic_ns - last.monotonic_ns), false);
    // Autograd's threads do the loop's own work.
    if (!has_worked || summary_.context() == Context::kBackward) continue;
    const format::SiteFrame frame = innermost_frame(interpreter);
    if (frame.name == 0) continue;
    table_.add(
        {.other = frame, .state = static_cast<std::uint8_t>(trace::ThreadState::kBackground)},
        other.tid, (*time - earlier->second).count());
  }
}

}  // namespace tracewick::recorder
