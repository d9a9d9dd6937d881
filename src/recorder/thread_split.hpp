#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "format/history.hpp"
#include "recorder/names.hpp"

namespace tracewick::recorder {

/// The time of all threads in backward passes. On a GPU the loop waits while other threads run
/// them.
struct BackwardTime {
  std::atomic<format::Ticks> running = 0;
  std::atomic<format::Ticks> compiling = 0;
};

/// Counts of slices, each weighted by `trace::weight_of`.
struct SliceCounts {
  std::uint64_t all = 0;
  std::uint64_t operators = 0;
};

/// A thread's sums at one moment, which is `own.time`.
struct SplitReading {
  std::uint32_t tid = 0;
  format::Split own{};
  format::Ticks backward_elsewhere = 0;
  format::Ticks compile_elsewhere = 0;
  // The slices that began while the thread was in each of these parts.
  SliceCounts in_python;
  SliceCounts in_operators;
  SliceCounts in_data;
};

/// Keeps the report's time split of one thread while it runs. It is told only of slices that are
/// not Python calls, and of long gaps between events, so it adds no cost to a call.
class ThreadSplit {
 public:
  using Ticks = format::Ticks;

  /// A slice takes on the highest part of itself and its callers.
  enum class Part : std::uint8_t { kPython, kOperator, kCollective, kData, kGc, kCompile };

  static constexpr Part part_of(format::Category category) {
    switch (category) {
      case format::Category::kOperator:
        return Part::kOperator;
      case format::Category::kDataWait:
        return Part::kData;
      case format::Category::kGarbageCollection:
        return Part::kGc;
      case format::Category::kCompile:
        return Part::kCompile;
      default:
        return Part::kPython;
    }
  }

  [[nodiscard]] Part part() const { return part_; }
  /// Whether the thread waits for a newly started DataLoader. The sampler's thread calls this.
  [[nodiscard, gnu::no_sanitize("thread")]] bool awaits_first_batch() const {
    return part_ == Part::kData && is_first_batch_;
  }
  /// The stack depth of the slice that set the current part, or 0.
  [[nodiscard]] std::size_t depth() const { return levels_[index(part_)].depth; }

  /// Call when an operator has begun, before `raise`.
  void count_operator(int weight) {
    counts_[index(part_)].operators += weight;
    count_heavy_slice(weight);
  }
  void count_heavy_slice(int weight) { counts_[index(part_)].all += weight - 1; }

  // `slices` is the number that the thread has begun so far.

  /// Call when a slice begins whose part is higher than the thread's current part.
  void raise(tw_name& name, std::size_t depth, Ticks now, std::uint64_t slices) {
    const Part part = part_of(name.category);
    if (part == Part::kOperator) in_backward_ = meaning_of(name).role == trace::Role::kBackward;
    if (part == Part::kData) {
      const bool starts = meaning_of(name).role == trace::Role::kLoaderStart;
      is_first_batch_ = std::exchange(has_started_loader_, starts) && !starts;
    }
    levels_[index(part)] = {depth, part_};
    switch_to(part, now, slices);
  }

  /// Call when the slice that set the current part has ended.
  void lower(Ticks now, std::uint64_t slices, BackwardTime& all) {
    const Part ended = part_;
    if (in_backward_ && (ended == Part::kOperator || ended == Part::kCompile)) {
      const Ticks time = std::max(now, since_) - since_;
      (ended == Part::kOperator ? own_backward_ : own_compiling_) += time;
      (ended == Part::kOperator ? all.running : all.compiling)
          .fetch_add(time, std::memory_order_relaxed);
    }
    if (ended == Part::kOperator) in_backward_ = false;
    switch_to(levels_[index(ended)].before, now, slices);
  }

  /// Moves `time` from the current part to the collectives.
  void was_blocked(Ticks time) {
    spent_[index(part_)] -= time;
    spent_[index(Part::kCollective)] += time;
  }
  void was_idle(Ticks time) { idle_ += time; }

  [[nodiscard]] SplitReading read(std::uint32_t tid, Ticks now, std::uint64_t slices,
                                  const BackwardTime& all) const {
    const auto counts_in = [&](Part part) {
      SliceCounts counts = counts_[index(part)];
      counts.all += part == part_ ? slices - slices_before_ : 0;
      return counts;
    };
    const auto of = [&](Part part) {
      return spent_[index(part)] + (part == part_ ? std::max(now, since_) - since_ : 0);
    };
    return {tid,
            {now, of(Part::kOperator), of(Part::kCollective), of(Part::kData), of(Part::kGc),
             of(Part::kCompile), idle_},
            all.running.load(std::memory_order_relaxed) - own_backward_,
            all.compiling.load(std::memory_order_relaxed) - own_compiling_,
            counts_in(Part::kPython),
            counts_in(Part::kOperator),
            counts_in(Part::kData)};
  }

 private:
  static constexpr std::size_t kParts = 6;
  static constexpr std::size_t index(Part part) { return static_cast<std::size_t>(part); }

  struct Level {
    std::size_t depth = 0;
    Part before = Part::kPython;
  };

  void switch_to(Part part, Ticks now, std::uint64_t slices) {
    counts_[index(part_)].all += slices - std::exchange(slices_before_, slices);
    now = std::max(now, since_);
    spent_[index(part_)] += now - since_;
    since_ = now;
    part_ = part;
  }

  Part part_ = Part::kPython;
  bool in_backward_ = false;
  bool has_started_loader_ = false;
  bool is_first_batch_ = false;
  Ticks since_ = 0;
  std::uint64_t slices_before_ = 0;
  std::array<Ticks, kParts> spent_{};
  std::array<SliceCounts, kParts> counts_{};
  std::array<Level, kParts> levels_{};
  Ticks idle_ = 0;
  Ticks own_backward_ = 0;
  Ticks own_compiling_ = 0;
};

}  // namespace tracewick::recorder
