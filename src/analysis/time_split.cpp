#include "analysis/time_split.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::analysis {
namespace {

struct Parts {
  Cell data, operators, sync, collectives, gc, compile, python;
};

Parts parts_of(const Shares& shares, trace::Nanos duration) {
  const trace::Nanos rest = duration - shares.data - shares.operators - shares.sync -
                            shares.collectives - shares.gc - shares.compile;
  // Autograd's threads can only explain time in which the loop's thread did nothing else.
  const trace::Nanos compile = std::min(rest, shares.compile_elsewhere);
  const trace::Nanos backward = std::min(rest - compile, shares.backward_elsewhere);
  return {shares.data,
          shares.operators + backward,
          shares.sync,
          shares.collectives,
          shares.gc,
          shares.compile + compile,
          rest - compile - backward};
}

}  // namespace

void TimeSplit::add(const trace::Process& process, const HostSweep& host) {
  const std::vector<trace::Step>& steps = process.steps.list;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const trace::Interval time = steps[at].time;
    // A step outlives its events, or may never have had them. Its split is then unknown, not zero.
    const bool known = at < host.by_step.size() && host.detail.covers(time);
    const Parts parts = known ? parts_of(host.by_step[at], time.length()) : Parts{};
    steps_.add(process.pid, process.rank, steps[at].number, steps[at].warm_up, time.start,
               time.length(), parts.data, parts.operators, parts.sync, parts.collectives, parts.gc,
               parts.compile, parts.python);
  }
  const trace::Nanos covered = host.detail.within(process.time);
  if (covered == 0) return;
  const Parts parts = parts_of(host.whole, covered);
  processes_.add(process.pid, process.rank, covered, parts.data, parts.operators, parts.sync,
                 parts.collectives, parts.gc, parts.compile, parts.python);
}

void TimeSplit::merge(TimeSplit&& other) {
  TimeSplit rest = std::move(other);
  steps_.take_rows(rest.steps_);
  processes_.take_rows(rest.processes_);
}

void TimeSplit::append_to(Tables& tables) const {
  tables.push_back(steps_);
  tables.push_back(processes_);
}

}  // namespace tracewick::analysis
