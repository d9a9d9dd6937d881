#include "analysis/compile/account.hpp"

#include <algorithm>
#include <span>

#include "trace/coverage.hpp"
#include "trace/stack_sweep.hpp"

namespace tracewick::analysis::compile {
namespace {

struct Stage {
  trace::Nanos start;
  trace::Nanos end;
  std::size_t compilation;
  Phase phase;
};

struct Ledger {
  std::vector<SelfTimes> times;

  void spent(std::span<Stage> stack, trace::Interval time) {
    SelfTimes& own = times[stack.back().compilation];
    own.by_phase[stack.back().phase] += time.length();
    own.total += time.length();
  }
};

}  // namespace

std::vector<SelfTimes> self_times(const std::vector<trace::Compilation>& compilations) {
  std::vector<Stage> stages;
  for (std::size_t owner = 0; owner < compilations.size(); ++owner) {
    const std::vector<Phase> phases = phases_of_stages(compilations[owner]);
    for (std::size_t at = 0; at < phases.size(); ++at) {
      const trace::Interval time = compilations[owner].stages[at].time;
      stages.push_back({time.start, time.end, owner, phases[at]});
    }
  }
  std::ranges::stable_sort(stages, trace::encloses_or_precedes, [](const Stage& stage) {
    return trace::Interval{stage.start, stage.end};
  });

  Ledger ledger{std::vector<SelfTimes>(compilations.size())};
  trace::StackSweep<Stage, Ledger> sweep(ledger);
  for (const Stage& stage : stages) {
    sweep.advance_to(stage.start);
    sweep.push(stage);
  }
  sweep.finish();
  return ledger.times;
}

}  // namespace tracewick::analysis::compile
