#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "analysis/gpu/distribution.hpp"
#include "trace/coverage.hpp"
#include "trace/gpu/launches.hpp"
#include "trace/held_time.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

class Probes;

struct CallTotals {
  std::uint64_t calls = 0;
  trace::Nanos total = 0;  ///< A recursive call adds nothing to the call that contains it.
  trace::Nanos self = 0;
  trace::Nanos self_in_steps = 0;     ///< On the loop's threads, warm-up left out.
  trace::Nanos total_in_loading = 0;  ///< While a DataLoader fetches samples, here or in a worker.
  // How much of `total` and `self` was the cost of recording.
  trace::Nanos total_cost = 0;
  trace::Nanos self_cost = 0;
  trace::Nanos estimated = 0;  ///< By how much samples have changed `total` or `self`.

  TRACEWICK_FIELDS(calls, total, self, self_in_steps, total_in_loading, total_cost, self_cost,
                   estimated)

  CallTotals& operator+=(const CallTotals& other) {
    calls += other.calls;
    total += other.total;
    self += other.self;
    self_in_steps += other.self_in_steps;
    total_in_loading += other.total_in_loading;
    total_cost += other.total_cost;
    self_cost += other.self_cost;
    estimated += other.estimated;
    return *this;
  }
};

/// Where a stretch of the loop's thread went. The rest is Python.
struct Shares {
  trace::Nanos data = 0;
  trace::Nanos operators = 0;
  trace::Nanos sync = 0;
  trace::Nanos collectives = 0;
  trace::Nanos gc = 0;
  trace::Nanos compile = 0;
  /// The next three are spent on autograd's threads, while the loop's thread waits.
  trace::Nanos backward_elsewhere = 0;
  trace::Nanos sync_elsewhere = 0;
  trace::Nanos compile_elsewhere = 0;
  trace::SplitCosts tracing;
};

struct OpenCall {
  const trace::Track* track = nullptr;
  trace::Slice slice;
};

/// The slowest of the slow steps, if there is one.
struct SlowestStep {
  trace::Step step;
  trace::Nanos excess = 0;               ///< Its time beyond the median step.
  std::vector<trace::Slice> long_calls;  ///< Its calls that last over a third of `excess`.
};

/// The result of the one pass over a process's threads that all host analyses share.
struct HostSweep {
  std::vector<CallTotals> by_name;
  std::vector<Shares> by_step;  ///< By stretch if the process has no steps, as is `idle`.
  /// For each stretch, the costliest names of the loop's thread. Here they are the part's
  /// `NameId`s.
  std::vector<std::vector<trace::NameCost>> costliest;
  Shares whole;
  /// For each step, how long the loop waited for work. Empty if the loop trains, since a wait is
  /// then a cost.
  std::vector<trace::Nanos> idle;
  trace::SlowSteps slow;  ///< Judged without their idle time.
  SlowestStep slowest;
  trace::HeldTime held;  ///< When the loop's thread has all its events. `whole` covers only this.
  trace::Coverage blocked;  ///< When the loop was blocked on a collective on the host.
  std::vector<trace::Nanos> self_on_loop;  ///< By name.
  bool runs_python = false;  ///< If false, the time between events is not known to be Python.
  std::vector<const trace::Track*> foreign_threads;  ///< With no event of a kind that we know.
  std::vector<OpenCall> open_calls;                  ///< By thread, outermost first.
  std::map<trace::NameId, trace::Slice> peaks;       ///< Each counter's highest sample.
  std::map<trace::NameId, gpu::Distribution> spans;  ///< The durations of complete named ranges.
};

/// The totals by name, including overwritten events and the estimates for calls left out.
std::vector<CallTotals> whole_run_totals(const trace::Process& process, const HostSweep& host);

/// Sees what a sweep sums up, one thread after another and each in time order.
class SweepListener {
 public:
  SweepListener() = default;
  SweepListener(const SweepListener&) = delete;
  SweepListener& operator=(const SweepListener&) = delete;
  SweepListener(SweepListener&&) = delete;
  SweepListener& operator=(SweepListener&&) = delete;
  virtual ~SweepListener() = default;

  /// `in_loop`: on the loop's thread, or in a backward pass that it waits for.
  virtual void called(const trace::Slice& slice, bool in_loop) = 0;
  virtual void ran_by_itself(trace::NameId name, trace::Interval time, bool in_loop) = 0;
};

/// `gpu` tells which copies blocked the host.
HostSweep sweep_host(const trace::Part& part, const trace::Process& process,
                     const trace::gpu::Activity* gpu = nullptr, SweepListener* listener = nullptr,
                     std::span<const trace::Stretch> stretches = {}, Probes* probes = nullptr);

}  // namespace tracewick::analysis
