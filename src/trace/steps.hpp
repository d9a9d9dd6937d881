#pragma once

// What a step is, for every analysis, writer and viewer.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/fields.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

struct Process;

enum class StepKind : std::uint8_t {
  kSteady,
  kCompiling,  ///< The process compiled in it, after the warm-up. It is part of the loop's cost.
  kWarmUp,     ///< Step 0, which starts at a guess, and the next two while they compile.
};

/// What is left of a step's events on the loop's thread.
enum class StepEvents : std::uint8_t {
  kWhole,
  kSnapshot,  ///< Whole, but only because a snapshot saved them from overwriting.
  kGone,      ///< Some or all were overwritten, or left out by a budget or a pause.
};

std::string_view label_of(StepKind kind);
std::string_view label_of(StepEvents events);

struct Step {
  Step() = default;
  Step(std::int64_t its_number, Interval on_host, StepKind its_kind = StepKind::kSteady)
      : number(its_number), time(on_host), host(on_host), kind(its_kind) {}

  std::int64_t number = 0;  ///< From 0, or the N of `ProfilerStep#N`.
  /// Lasts until the host has left the step and all GPU work issued by then has ended.
  Interval time;
  /// When the host issued the step's calls, kernels and collectives. Equals `time` without a GPU.
  Interval host;
  StepKind kind = StepKind::kSteady;
  StepEvents events = StepEvents::kWhole;
  /// The number of optimiser updates. A WGAN has one more whenever its generator learns.
  std::uint32_t updates = 1;
  bool has_new_optimizer = false;  ///< The step ends with an optimiser's first update.
  TRACEWICK_FIELDS(number, time, host, kind, events, updates, has_new_optimizer)

  [[nodiscard]] bool is_steady() const { return kind == StepKind::kSteady; }
  friend bool operator==(const Step&, const Step&) = default;
};

enum class StepSource : std::uint8_t {
  kNone,
  kOptimizer,
  kProfilerStep,
  kMarked,
  kEngine,
  kNamedRange
};

std::string_view label_of(StepSource source);

struct Steps {
  StepSource source = StepSource::kNone;
  std::int64_t tid = 0;     ///< The thread that runs the loop.
  std::vector<Step> list;   ///< In time order, without overlaps.
  bool trains = false;      ///< An optimiser stepped, whatever the source.
  bool follow_gpu = false;  ///< Each step's `time` now extends to the end of its GPU work.
  /// The marks come from one thread after another, as in a server with a thread for each request.
  /// A step is then only the time between two of them.
  bool change_threads = false;
  bool are_sampled = false;  ///< A budget left out the events of some steps.
  TRACEWICK_FIELDS(source, tid, list, trains, follow_gpu, change_threads, are_sampled)

  /// Whether each step is a range, and not only the time since the step before.
  [[nodiscard]] bool are_ranges() const {
    return source == StepSource::kProfilerStep || source == StepSource::kEngine ||
           source == StepSource::kNamedRange;
  }
  [[nodiscard]] std::vector<Step> steady() const;
  /// The position in `list` of the step that the host was in at `time`.
  [[nodiscard]] std::optional<std::size_t> index_at(Nanos time) const;
};

/// Sets each step's `kind` and `events`. Readers leave this to `open_part`.
void classify_steps(Process& process);

/// A step is slow if it takes this many times the median, in a loop with enough steps for a median.
/// If enough steps have the same number of `updates`, it must be as slow against their median too.
inline constexpr double kSlowFactor = 1.5;
inline constexpr std::size_t kFewestStepsForSlow = 4;

struct SlowSteps {
  Nanos median = 0;                    ///< Covers only the steady steps.
  std::vector<std::size_t> positions;  ///< In `Steps::list`, the slowest first.
};

/// Finds the slow ones among the steady steps. `idle` is empty, or gives for each step a time to
/// subtract from it.
SlowSteps slow_steps(const Steps& steps, const std::vector<Nanos>& idle = {});

}  // namespace tracewick::trace
