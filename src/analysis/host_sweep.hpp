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
  /// These are on autograd's threads, while the loop's thread waits.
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
  trace::Nanos excess = 0;               ///< Over the median.
  std::vector<trace::Slice> long_calls;  ///< Those within it that hold a third of the excess.
};

/// The result of the one pass over a process's threads that all host analyses share.
struct HostSweep {
  std::vector<CallTotals> by_name;
  std::vector<Shares> by_step;  ///< Without steps: by stretch, as is `idle`.
  /// By stretch, the costliest names of the loop's thread. They are ids of the part here.
  std::vector<std::vector<trace::NameCost>> costliest;
  Shares whole;
  /// By step, the time in which the loop waited for work. Empty if it trains: a wait is a cost
  /// then.
  std::vector<trace::Nanos> idle;
  trace::SlowSteps slow;  ///< Their idle time aside.
  SlowestStep slowest;
  trace::HeldTime held;     ///< Of the loop's thread. `whole` covers just that.
  trace::Coverage blocked;  ///< When the loop stood still for a collective on the host.
  std::vector<trace::Nanos> self_on_loop;  ///< By name.
  bool runs_python = false;  ///< If not, nothing tells what the time between its events was.
  std::vector<const trace::Track*> foreign_threads;  ///< With no event of a kind that we know.
  std::vector<OpenCall> open_calls;                  ///< By thread, outermost first.
  std::map<trace::NameId, trace::Slice> peaks;       ///< Each counter's highest sample.
  std::map<trace::NameId, gpu::Distribution> spans;  ///< The durations of the whole ranges.
};

/// By name, with the events that were overwritten and the estimates for those left out.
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
