#include "recorder/unrecorded_calls.hpp"

#include <algorithm>
#include <ranges>

namespace tracewick::recorder {
namespace {

using format::Category;
using std::chrono::nanoseconds;

constexpr int kMostReadings = 8;

bool is_python(const StackEntry& entry) {
  return entry.name != nullptr && entry.name->category == Category::kPythonCall;
}

/// Whether Python frames are more likely to lie around this innermost slice than inside it.
bool is_leaf(const StackEntry& entry) {
  if (entry.name == nullptr) return false;
  const trace::Role role = meaning_of(*entry.name).role;
  const Category category = entry.name->category;
  return (category == Category::kOperator && role != trace::Role::kBackward) ||
         (category == Category::kCCall && role != trace::Role::kModule) ||
         category == Category::kGarbageCollection || category == Category::kCompile;
}

/// The lowest bit of a key marks a watched call.
bool is_call_of(const StackEntry& entry, const tw_frame& frame) {
  return (reinterpret_cast<std::uintptr_t>(entry.key) & ~std::uintptr_t{1}) ==
         reinterpret_cast<std::uintptr_t>(frame.key);
}

}  // namespace

/// The thread keeps running, and a frame that returns during the read hides its callers. So retry.
void UnrecordedCalls::read_whole_stack(const tw_interpreter& interpreter, const ThreadView& view,
                                       std::span<const SeenFrame> known) {
  for (int reading = 0; reading < kMostReadings; ++reading) {
    const bool is_whole = interpreter.read_stack(view.interpreter_thread, read_);
    std::ranges::reverse(read_);
    if (is_whole) return;
  }
  // Borrow the missing callers from the last sample: those of the same function, or else its oldest
  // frames.
  auto end = std::ranges::find_if(known, [this](const SeenFrame& one) {
    return !read_.empty() && one.frame.key == read_.front().key;
  });
  if (end == known.end())
    end = std::ranges::find_if(
        known, [&](const SeenFrame& one) { return one.since > known.front().since; });
  for (; end != known.begin(); --end) read_.insert(read_.begin(), std::prev(end)->frame);
}

std::span<const UnrecordedCalls::SeenFrame> UnrecordedCalls::read_frames(
    const tw_interpreter& interpreter, const ThreadView& view, std::uint64_t step) {
  Thread& thread = threads_[view.tid];
  std::vector<SeenFrame>& known = thread.frames;
  read_whole_stack(interpreter, view, known);
  // A frame is the same call for as long as its callers have not moved.
  bool is_same = std::exchange(thread.step, step) == step;
  known.resize(read_.size());
  for (std::size_t at = 0; at < read_.size(); ++at) {
    const tw_frame before = std::exchange(known[at].frame, read_[at]);
    is_same = is_same && before.key == read_[at].key && before.address == read_[at].address;
    if (!is_same) known[at].since = view.seen;
    is_same = is_same && before.instruction == read_[at].instruction;
  }
  thread.seen = view.seen;
  return known;
}

bool UnrecordedCalls::is_unrecorded(tw_name& name, const ThreadView& view) const {
  return recording_.has_muted(name) || (view.lacks_calls && recording_.id_of(name) != kMuted);
}

bool UnrecordedCalls::may_lack_any(const ThreadView& view) const {
  return (view.lacks_calls || recording_.has_muted_any()) && !recording_.governor().is_paused();
}

void UnrecordedCalls::complete(const tw_interpreter& interpreter, ThreadView& view,
                               std::uint64_t step) {
  if (!may_lack_any(view)) return;
  const bool compiles = std::ranges::any_of(view.stack, [](const StackEntry& entry) {
    return entry.name != nullptr && entry.name->category == Category::kCompile;
  });
  merged_.clear();
  auto next = view.stack.begin();
  const auto take_until = [&](auto end) {
    merged_.insert(merged_.end(), std::exchange(next, end), end);
  };
  const auto leaf = std::ranges::find_if_not(std::views::reverse(view.stack), is_leaf).base();
  const std::span<const SeenFrame> frames = read_frames(interpreter, view, step);
  // The frames may lack the outermost calls.
  take_until(std::ranges::find_if(view.stack, [frames](const StackEntry& entry) {
    if (!is_python(entry)) return true;
    return std::ranges::any_of(frames,
                               [&](const SeenFrame& one) { return is_call_of(entry, one.frame); });
  }));
  for (const auto& [frame, since] : frames) {
    if (compiles && trace::spellings::begins_compilation(frame.name->file)) break;
    const auto call = std::find_if(next, view.stack.end(), is_python);
    if (call != view.stack.end() && is_call_of(*call, frame)) {
      take_until(call + 1);
    } else if (is_unrecorded(*frame.name, view)) {
      if (call == view.stack.end() && next < leaf) take_until(leaf);
      merged_.push_back({.key = frame.key, .start = since, .name = frame.name, .hidden = true});
    }
  }
  take_until(view.stack.end());
  // A call cannot have begun later than a call inside it.
  Ticks latest = view.seen;
  for (StackEntry& entry : std::views::reverse(merged_))
    latest = entry.start = entry.hidden ? std::min(entry.start, latest) : entry.start;
  std::swap(view.stack, merged_);
}

void UnrecordedCalls::take_sample(const ThreadView& view, nanoseconds time, bool is_loop) {
  const bool lacks_any = std::ranges::any_of(view.stack, &StackEntry::hidden);
  if (lacks_any) add_estimates(view.stack, time, is_loop);
  if (lacks_any || stored_ != nullptr) store(view, lacks_any);
}

void UnrecordedCalls::add_estimates(std::span<const StackEntry> stack, nanoseconds time,
                                    bool is_loop) {
  // A recursive call adds nothing to the call that contains it.
  names_.clear();
  for (const StackEntry& entry : stack) {
    if (entry.hidden) names_.push_back(entry.name);
  }
  std::ranges::sort(names_);
  names_.erase(std::ranges::unique(names_).begin(), names_.end());
  for (const StackEntry& entry : stack) {
    if (!entry.hidden) std::erase(names_, entry.name);
  }
  for (const tw_name* const name : names_) estimates_.add(name->id, time, {}, is_loop);

  if (!stack.back().hidden) return;
  estimates_.add(stack.back().name->id, {}, time, is_loop);
  const auto inside_out = std::views::reverse(stack);
  const auto around = std::ranges::find(inside_out, false, &StackEntry::hidden);
  if (around != inside_out.end() && around->name != nullptr)
    estimates_.add(around->name->id, {}, -time, is_loop);
}

void UnrecordedCalls::store(const ThreadView& view, bool lacks_any) {
  if (stored_ == nullptr) {
    const auto [chunk, number] = recording_.chunks().take_for_history();
    if (chunk == nullptr) return;
    stored_ = &format::begin_in_place<format::Stacks, format::StacksInChunk>(*chunk);
    recording_.file().header().stacks_chunk = number;
  }
  auto* stack = std::ranges::find(*stored_, view.tid, &format::SampledStack::tid);
  if (stack == stored_->end()) {
    if (!lacks_any) return;
    stack = std::ranges::min_element(*stored_, {}, &format::SampledStack::seen);
  }
  __atomic_store_n(&stack->depth, 0, __ATOMIC_SEQ_CST);
  stack->tid = view.tid;
  stack->seen = view.seen;
  if (!lacks_any) return;
  std::uint32_t depth = 0;
  for (const StackEntry& entry :
       std::span(view.stack).last(std::min(view.stack.size(), stack->frames.size()))) {
    if (entry.name != nullptr) stack->frames[depth++] = {entry.start, entry.name->id};
  }
  __atomic_store_n(&stack->depth, depth, __ATOMIC_RELEASE);
}

void UnrecordedCalls::forget_before(Ticks time) {
  std::erase_if(threads_, [time](const auto& entry) { return entry.second.seen < time; });
  if (stored_ == nullptr) return;
  for (format::SampledStack& stack : *stored_) {
    if (stack.seen < time) stack.depth = 0;
  }
}

}  // namespace tracewick::recorder
