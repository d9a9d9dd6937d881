#include "readers/torch_trace/stages.hpp"

#include <algorithm>
#include <utility>

#include "readers/json/limits.hpp"

namespace tracewick::readers::torch_trace {
namespace {

using trace::Nanos;
using trace::TimedSpan;

/// Puts each stage, in order of start, on the first thread where it nests. Thread 0 compiles.
class Threads {
 public:
  std::int64_t place(const TimedSpan& span, bool in_pool) {
    for (std::size_t thread = in_pool ? 1 : 0;; ++thread) {
      if (thread >= stacks_.size()) stacks_.resize(thread + 1);
      std::vector<const TimedSpan*>& stack = stacks_[thread];
      while (!stack.empty() && stack.back()->time.end <= span.time.start) stack.pop_back();
      const bool fits = stack.empty() || (span.time.end <= stack.back()->time.end &&
                                          (thread == 0 || span.name != stack.back()->name));
      if (!fits && thread < kMostThreads) continue;
      stack.push_back(&span);
      return static_cast<std::int64_t>(thread);
    }
  }

 private:
  static constexpr std::size_t kMostThreads = 1024;
  std::vector<std::vector<const TimedSpan*>> stacks_;
};

}  // namespace

const Stages::Stage* Stages::innermost() const {
  for (std::size_t at = open_.size(); at-- != 0;) {
    const Stage& stage = stages_[open_[at]];
    if (!stage.bound && !stage.in_pool) return &stage;
  }
  return nullptr;
}

std::optional<std::size_t> Stages::running() const {
  const Stage* const stage = innermost();
  return stage != nullptr ? std::optional(stage->compilation) : std::nullopt;
}

void Stages::begin(std::size_t compilation, std::string name, std::string context, Nanos time) {
  const Stage* const parent = innermost();
  const bool in_pool = parent != nullptr && context.empty() && !parent->context.empty();
  // A child is sometimes stamped a moment before its parent.
  if (parent != nullptr) time = std::max(time, parent->span.time.start);
  // With this many stages open, the end of the oldest must have been lost.
  constexpr std::size_t kMostOpenStages = 4 * json::kMaxNesting;
  if (open_.size() == kMostOpenStages) open_.pop_front();
  open_.push_back(stages_.size());
  add(compilation, std::move(name), {time, time}, true);
  stages_.back().context = std::move(context);
  stages_.back().in_pool = in_pool;
}

bool Stages::end(std::string_view name, std::string_view context, Nanos time) {
  for (std::size_t at = open_.size(); at-- != 0;) {
    Stage& stage = stages_[open_[at]];
    if (stage.span.name != name || stage.context != context) continue;
    stage.span.time.end = std::max(time, stage.span.time.start);
    stage.span.open = false;
    for (std::size_t above = at + 1; above < open_.size() && !stage.in_pool; ++above) {
      Stage& child = stages_[open_[above]];
      if (child.compilation == stage.compilation && !child.bound && !child.in_pool) {
        child.bound = stage.span.time.end;
      }
    }
    open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(at));
    return true;
  }
  return false;
}

void Stages::add(std::size_t compilation, std::string name, trace::Interval time, bool open) {
  stages_.push_back(
      {.compilation = compilation, .span = {.name = std::move(name), .time = time, .open = open}});
}

void Stages::bound(std::size_t compilation, Nanos time) {
  for (const std::size_t index : open_) {
    Stage& stage = stages_[index];
    if (stage.compilation == compilation && !stage.bound) stage.bound = time;
  }
}

void Stages::finish(Nanos log_end, std::int64_t pid, std::vector<trace::Compilation>& compilations,
                    trace::Losses& losses) {
  for (Stage& stage : stages_) {
    if (!stage.span.open) continue;
    stage.span.time.end = std::max(stage.span.time.end, stage.bound.value_or(log_end));
    stage.span.open = !stage.bound;
    if (stage.bound) losses.add("stack_repaired");
  }
  std::ranges::stable_sort(stages_, {}, [](const Stage& stage) {
    return std::pair(stage.span.time.start, -stage.span.time.end);
  });
  Threads threads;
  for (const Stage& stage : stages_) {
    const std::int64_t thread = threads.place(stage.span, stage.in_pool);
    compilations[stage.compilation].stages.emplace_back(stage.span).tid =
        thread == 0 ? pid : -thread;
  }
}

}  // namespace tracewick::readers::torch_trace
