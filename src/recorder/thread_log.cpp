#include "recorder/thread_log.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "format/notes.hpp"

namespace tracewick::recorder {
namespace {

using format::Category;
using format::Origin;
using format::units_for;

constexpr std::size_t kFirstStackEntries = 64;
constexpr std::size_t kUnitsForACalibratedSlice = 32;
// Limits on timings. A longer one means that the thread was preempted or took a slow path.
constexpr Ticks kLongestCallback = 2000;
constexpr Ticks kLongestUpkeep = 10'000'000;

/// With a filter, slices may not reach the chunk, so the budget is told of them in batches this
/// big.
constexpr std::size_t kMostUnreported = 4096;

/// Data waits and garbage collections are kept however short they are: the time split needs them.
bool may_be_too_short(const tw_name& name) {
  return is_call(name) || name.category == Category::kOperator;
}

bool is_start_up(const tw_name& name) {
  return name.category == Category::kCompile || trace::spellings::imports(name.file);
}

std::string system_thread_name() {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return name.data();
}

}  // namespace

ThreadLog::ThreadLog(std::shared_ptr<Recording> recording, std::uint32_t index, Origin callers)
    : recording_(std::move(recording)),
      index_(index),
      tid_(syscall(SYS_gettid)),
      name_(std::cmp_equal(tid_, getpid()) ? "MainThread" : system_thread_name()),
      stack_(kFirstStackEntries),
      callers_origin_(callers),
      suspended_origin_(callers),
      too_short_(recording_->losses().of("filtered_short")),
      too_deep_(recording_->losses().of("filtered_deep")) {
  top = stack_.data();
  last_entry = &stack_.back();
  time = read_ticks();
  const std::scoped_lock lock(recording_->threads().mutex);
  recording_->threads().logs.push_back(this);
}

ThreadLog::~ThreadLog() {
  const std::scoped_lock lock(recording_->threads().mutex);
  std::erase(recording_->threads().logs, this);
}

// This races with the fast path on purpose. Names are never freed, and keys are only compared.
[[gnu::no_sanitize("thread")]] void ThreadLog::copy_to(ThreadView& view, bool with_stack) const {
  constexpr std::size_t kMostEntries = 512;
  view.tid = tid_;
  view.interpreter_thread = interpreter_thread;
  view.last_event = time;
  view.lacks_calls = leaves_calls_out_;
  if (!with_stack) return;
  view.awaits_first_batch = split_.awaits_first_batch();
  const StackEntry* const last = __atomic_load_n(&top, __ATOMIC_RELAXED);
  view.seen = read_ticks();
  view.stack.resize(std::min<std::size_t>(last - stack_.data(), kMostEntries));
  const StackEntry* entry = last + 1 - view.stack.size();
  for (StackEntry& copy : view.stack) {
    copy.key = entry->key == &kWithheldKey ? entry->real_key : entry->key;
    copy.start = entry->start;
    copy.name = entry->name;
    copy.origin = entry->origin;
    copy.hidden = false;
    ++entry;
  }
}

void ThreadLog::take_in_changes() {
  const Governor& governor = recording_->governor();
  changes_seen_ = governor.changes();
  const std::uint32_t turns = governor.turns();
  if (std::exchange(turns_seen_, turns) != turns) {
    drop_stacks(std::max(time, governor.last_pause()));
  }
  // A muted function no longer reports its end, so it ends with the call that it is making now.
  for (StackEntry* entry = top; entry > stack_.data() + 1; --entry) {
    if (is_muted(entry[-1])) {
      entry->real_key = key_of(*entry);
      entry->key = &kWithheldKey;
    }
  }
  end_muted_calls(read_ticks());
  open_or_close_fast_path();
}

bool ThreadLog::is_muted(const StackEntry& entry) const {
  return entry.name != nullptr && recording_->id_of(*entry.name) == kMuted;
}

void ThreadLog::end_muted_calls(Ticks now) {
  while (is_muted(*top)) pop(now);
}

bool ThreadLog::is_filtered() const {
  return recording_->min_duration() != 0 || recording_->settings().max_depth != 0;
}

bool ThreadLog::find_callers(tw_stack_provider provider) {
  if (needs_setup()) {
    setup_done_ = thread_setup;
    if (setup_done_ != nullptr) setup_done_();
    open_or_close_fast_path();
  }
  if (is_paused() || std::exchange(knows_callers_, true)) return false;
  if (provider != nullptr) provider();
  resume_staying(nullptr);
  callers_origin_ = Origin::kAlreadyRunning;
  open_or_close_fast_path();
  return true;
}

void ThreadLog::open_or_close_fast_path() {
  const bool usual = knows_callers_ && !is_filtered() && !operators_hidden_ && !is_paused();
  base = usual ? make_stamp(recording_->epoch(), 0) : kClosed;
}

void ThreadLog::hide_operators(bool hidden) {
  operators_hidden_ = hidden;
  open_or_close_fast_path();
}

void ThreadLog::adopt(tw_name& name, const void* key) {
  const format::NameId id = recording_->id_of(name);
  if (is_paused() || leaves_calls_out_ || resume_staying(key)) return;
  if (id != kMuted) push(name, id, key, read_ticks(), callers_origin_);
}

void ThreadLog::forget_stack() {
  drop_stacks(read_ticks());
  open_or_close_fast_path();
}

void ThreadLog::drop_stacks(Ticks now) {
  if (knows_callers_) suspended_origin_ = Origin::kAlreadyRunning;
  while (depth() > 0) pop(now);
  knows_callers_ = false;
  suspended_.clear();
  staying_.clear();
}

void ThreadLog::switch_stack(const void* from, const void* to) {
  if (is_paused()) return;
  const Ticks now = read_ticks();
  SuspendedStack left = suspend(now);
  if (from != nullptr) suspended_.insert_or_assign(from, std::move(left));
  const auto found = suspended_.extract(to);
  if (found) resume(found.mapped(), now);
  knows_callers_ = found && found.mapped().knows_callers;
  callers_origin_ = knows_callers_ ? Origin::kAlreadyRunning : suspended_origin_;
  open_or_close_fast_path();
}

ThreadLog::SuspendedStack ThreadLog::suspend(Ticks now) {
  std::erase_if(tasks_, [this](const TaskNote& note) {
    return note.depth > depth() || stack_[note.depth].start != note.start;
  });
  SuspendedStack stack{{stack_.data() + 1, top + 1}, std::exchange(tasks_, {}), knows_callers_};
  while (depth() > 0) {
    StackEntry& entry = stack.entries[depth() - 1];
    entry.key = key_of(entry);
    entry.is_adopted = entry.is_adopted && entry.origin != Origin::kSeen;
    // A call counts in the first of its slices that is kept.
    if (pop(now) && entry.origin != Origin::kInherited) entry.origin = Origin::kResumed;
  }
  return stack;
}

void ThreadLog::resume(const SuspendedStack& stack, Ticks now) {
  std::size_t old_depth = 0;
  for (StackEntry entry : stack.entries) {
    ++old_depth;
    const format::NameId id = recording_->id_of(*entry.name);
    if (id == kMuted) continue;  // The budget muted it meanwhile, so its end will not come.
    entry.start = now;
    push(entry, id);
    const auto note = std::ranges::find(stack.tasks, old_depth, &TaskNote::depth);
    if (note != stack.tasks.end()) note_task(note->task, note->name);
  }
}

bool ThreadLog::enter(tw_name& name, const void* key, Ticks now) {
  if (is_paused() || (operators_hidden_ && name.category == Category::kOperator)) return false;
  const format::NameId id = recording_->id_of(name);
  if (id == kMuted) return false;
  if (recording_->settings().budget != 0 && is_filtered() && !calibrating_) {
    unreported_.push_back(id);
    if (unreported_.size() >= kMostUnreported) report_spending();
  }
  push(name, id, key, now, Origin::kSeen);
  return true;
}

void ThreadLog::push(tw_name& name, format::NameId id, const void* key, Ticks now, Origin origin) {
  const std::uint32_t max_depth = recording_->settings().max_depth;
  StackEntry entry{.key = key,
                   .start = now,
                   .name = &name,
                   .origin = origin,
                   .is_adopted = origin != Origin::kSeen};
  entry.adds_depth = max_depth != 0 && origin == Origin::kSeen && is_call(name);
  entry.hidden = entry.adds_depth && call_depth_ >= max_depth;
  if (entry.hidden && !calibrating_) too_deep_.add();
  if (calibrating_ && name.category != Category::kText && name.category != Category::kOperator)
    calibration_interrupted_ = true;
  push(entry, id);
}

void ThreadLog::push(StackEntry entry, format::NameId id) {
  if (top == last_entry) {
    const std::scoped_lock lock(recording_->threads().mutex);
    const std::size_t used = depth();
    stack_.resize(stack_.size() * 2);
    top = &stack_[used];
    last_entry = &stack_.back();
    if (part_owner != nullptr) part_owner = &stack_[split_.depth()];
  }
  if (entry.adds_depth) ++call_depth_;
  if (!entry.hidden && !make_room(units_for<format::WideBegin>())) {
    kept_depth_ = depth() + 1;  // There is nothing to take back.
  } else if (!entry.hidden) {
    const Origin origin = entry.origin;
    entry.cursor_before = lease.cursor;
    entry.time_before = time;
    const bool is_short = id < format::kShortNameLimit && origin == Origin::kSeen;
    const Ticks delta = move_time(entry.start, is_short);
    lease.cursor = is_short ? format::write_begin(lease.cursor, delta, id)
                            : format::write_typed(lease.cursor, format::WideBegin{id, origin});
    ++lease.events;
    entry.start = time;
  }
  *++top = entry;
  if (entry.origin != Origin::kInherited) note_entered(entry.start);
}

void ThreadLog::raise_part(Ticks now) {
  split_.raise(*top->name, depth(), now, slices());
  part_owner = top;
}

void ThreadLog::lower_part(Ticks now) {
  split_.lower(now, slices(), recording_->history().backward());
  part_owner = split_.depth() == 0 ? nullptr : &stack_[split_.depth()];
}

void ThreadLog::note_gap(Ticks now) {
  const Ticks start = std::max(time, std::exchange(gaps_noted_until_, now));
  if (now < start + format::kShortDeltaLimit || top->name == nullptr ||
      split_.part() > ThreadSplit::Part::kOperator) {
    return;
  }
  const auto [role, origin] = meaning_of(*top->name);
  const bool is_in_python = split_.part() == ThreadSplit::Part::kPython;
  if (role == trace::Role::kIdle && is_in_python) return split_.was_idle(now - start);
  CollectiveLog& collectives = recording_->collectives();
  if (!collectives.ran_after(start)) return;
  const bool is_in_wait = role == trace::Role::kCollective || role == trace::Role::kRunsBackward;
  if (is_in_wait || (is_in_python && trace::spellings::may_wait_for_ranks(top->name->file)))
    split_.was_blocked(collectives.note_gap(tid_, start, now, is_in_wait));
}

SplitReading ThreadLog::read_split(Ticks now) {
  note_gap(now);
  return split_.read(tid_, now, slices(), recording_->history().backward());
}

void ThreadLog::note_loop_start() {
  if (!recording_->has_loop_started()) recording_->note_loop_start(read_split(read_ticks()));
}

bool ThreadLog::leave_innermost(const void* key, Ticks now) {
  if (key_of(*top) != key) return false;
  const bool was_withheld = top->key != key;
  pop(now);
  if (was_withheld) end_muted_calls(now);
  return true;
}

void ThreadLog::leave(const void* key, Ticks now) {
  const StackEntry* match = top;
  while (match != stack_.data() && key_of(*match) != key) --match;
  if (match == stack_.data()) return;
  if (match != top) recording_->losses().of("stack_repaired").add(top - match);
  while (top >= match) pop(now);
  end_muted_calls(now);
}

bool ThreadLog::pop(Ticks now) {
  const StackEntry& entry = *top;
  const bool seen = entry.origin == Origin::kSeen || entry.origin == Origin::kResumed;
  const bool too_short = std::max(now, time) - entry.start < recording_->min_duration() && seen &&
                         may_be_too_short(*entry.name);
  if (entry.adds_depth) --call_depth_;
  if (!entry.hidden) {
    // A short slice that cannot be erased stays in the file, and the reader leaves it out.
    if (too_short && !calibrating_) too_short_.add();
    if (too_short && depth() > kept_depth_) {
      erase_from(entry.cursor_before, entry.time_before);
      --lease.events;
    } else if (make_room(1)) {
      const Ticks delta = move_time(now, true);
      lease.cursor = format::write_end(lease.cursor, delta);
      kept_depth_ = depth();
    }
  }
  if (top-- == part_owner) lower_part(now);
  kept_depth_ = std::min(kept_depth_, depth());
  return !too_short;
}

void ThreadLog::erase_from(format::Unit* position, Ticks time_there) {
  format::publish(position, 0);
  __atomic_thread_fence(__ATOMIC_RELEASE);
  std::fill(position, lease.cursor, 0);
  lease.cursor = position;
  // The budget may have seen the erased records, as when a trace function runs in a calibration.
  reported_to_ = std::min<const format::Unit*>(reported_to_, position);
  time = time_there;
}

void ThreadLog::calibrate(void (*work)(void*), void* context, std::size_t most_slices) {
  const Ticks start = read_ticks();
  if (is_paused() || calibrating_ || !make_room(most_slices * kUnitsForACalibratedSlice)) return;
  const FastPath before = *this;
  const ThreadSplit split_before = split_;
  const std::uint64_t operators_before = work_.operators;
  const std::size_t depth_before = depth();
  const std::uint32_t ordinal_before = ordinal_;
  calibrating_ = true;
  work(context);
  calibrating_ = false;
  // Erase nothing if a signal handler recorded slices during the calibration. The count of events
  // shows that, unless a filter has lowered the count.
  if (std::exchange(calibration_interrupted_, false) || ordinal_ != ordinal_before ||
      depth() != depth_before || lease.events > before.lease.events + most_slices)
    return;
  erase_from(before.lease.cursor, before.time);
  lease.events = before.lease.events;
  split_ = split_before;
  work_.operators = operators_before;
  work_.upkeep += std::min(read_ticks() - start, kLongestUpkeep);
}

void ThreadLog::note_callback_time(Ticks ticks) {
  if (calibrating_ || ticks > kLongestCallback) return;
  ++work_.timed_operators;
  work_.callback_time += ticks;
}

void ThreadLog::report_work() {
  const std::uint64_t others = std::exchange(slices_reported_, slices()) + work_.operators;
  work_.calls = std::max(slices(), others) - others;  // A filter takes slices back.
  recording_->costs().add(std::exchange(work_, {}));
}

void ThreadLog::finish() {
  forget_stack();
  recording_->pass_time(read_split(read_ticks()));
  report_work();
  report_spending();
  recording_->chunks().give_back(lease);
}

void ThreadLog::pass_time(Ticks now) {
  next_reading_ = recording_->pass_time(read_split(now));
  if (has_stepped || std::cmp_not_equal(tid_, getpid())) return;
  const auto inside_out = std::views::reverse(stack());
  const auto place = std::ranges::find_if(inside_out, [](const StackEntry& entry) {
    return entry.name != nullptr &&
           (is_start_up(*entry.name) || meaning_of(*entry.name).is_users());
  });
  recording_->look_for_leak(place != inside_out.end() && is_start_up(*place->name));
}

Ticks ThreadLog::move_time(Ticks now, bool record_holds_delta) {
  if (now < time) {
    recording_->losses().of("clock_went_back").add();
    return 0;
  }
  recording_->sample_clocks_if_due(now);
  if (now - time >= format::kShortDeltaLimit) note_gap(now);
  if (now >= next_reading_) pass_time(now);
  const Ticks delta = now - std::exchange(time, now);
  if (record_holds_delta && delta < format::kShortDeltaLimit) return delta;
  lease.cursor = delta < format::kAdvanceLimit
                     ? format::write_advance(lease.cursor, delta)
                     : format::write_typed(lease.cursor, format::SetTime{now});
  return 0;
}

bool ThreadLog::make_room(std::size_t units) {
  units += units_for<format::SetTime>();
  if (lease.room() >= units || open_segment(units)) return true;
  recording_->losses().of("no_space").add();
  return false;
}

bool ThreadLog::open_segment(std::size_t units) {
  const Ticks start = read_ticks();
  if (lease.chunk != nullptr) {
    report_work();
    report_spending();
  }
  std::vector<format::ListedFrame> frames;
  for (const StackEntry& entry : std::span(stack_).subspan(1, depth())) {
    if (!entry.hidden) frames.push_back({entry.start, entry.name->id, entry.origin});
  }
  const auto listed = std::span(frames).last(std::min(frames.size(), format::kMaxListedFrames));
  drop_closed_ranges();
  const auto ranges =
      std::span(open_ranges_).first(std::min(open_ranges_.size(), format::kMaxListedRanges));
  units += units_for<format::Segment>(listed.size_bytes()) +
           units_for<format::ThreadName>(name_.size()) +
           (ranges.size() * units_for<format::OpenRange>());

  earlier_slices_ += lease.events;
  recording_->chunks().renew(lease, format::Stream::kEvents, units);
  earlier_slices_ -= lease.events;
  work_.upkeep += std::min(read_ticks() - start, kLongestUpkeep);
  kept_depth_ = depth();
  const format::Segment segment{time, index_, tid_, ordinal_++,
                                static_cast<std::uint32_t>(frames.size())};
  reported_to_ = lease.cursor;
  if (lease.chunk == nullptr) return false;
  lease.cursor = format::write_typed(
      lease.cursor, segment, {reinterpret_cast<const char*>(listed.data()), listed.size_bytes()});
  lease.cursor = format::write_typed(lease.cursor, format::ThreadName{}, name_);
  for (const format::OpenRange& range : ranges) {
    lease.cursor = format::write_typed(lease.cursor, range);
  }
  return true;
}

}  // namespace tracewick::recorder
