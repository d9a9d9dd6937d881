#include "analysis/serving/engine_steps.hpp"

#include <utility>

namespace tracewick::analysis::serving {
namespace {

struct EngineStepKindRow {
  trace::EngineStepKind kind{};
  Percentiles percentiles;
  double mean_batch_size = 0;
  std::int64_t max_batch_size = 0;
  Number tokens;
  bool partial = false;
  TRACEWICK_FIELDS(kind, percentiles, mean_batch_size, max_batch_size, tokens, partial)
};

/// An annotated step that is also one of the process's steps lasts until its GPU work has ended.
Interval time_of(const trace::EngineStep& step, const trace::Steps& steps) {
  const auto at = steps.index_at(step.time.start);
  return steps.source == trace::StepSource::kEngine && at && steps.list[*at].host == step.time
             ? steps.list[*at].time
             : step.time;
}

}  // namespace

void EngineSteps::add(const Input& input) {
  partial = partial || input.process.serving.overwritten_steps != 0;
  for (const trace::EngineStep& step : input.process.serving.steps) {
    const Interval time = time_of(step, input.process.steps);
    const Number tokens = step.tokens();
    Totals& totals = by_kind[step.kind()];
    totals.times.add(time.length());
    totals.batch_sizes.add(step.batch_size());
    if (tokens) totals.tokens.add(*tokens);
    if (input.is_brief) continue;
    steps.push_back({input.owner(), step.number, step.kind(), time.start, time.length(),
                     step.batch_size(), tokens, step.prefill_tokens});
  }
}

void EngineSteps::finish(Tables& tables) {
  std::vector<EngineStepKindRow> kinds;
  kinds.reserve(by_kind.size());
  for (const auto& [kind, totals] : by_kind) {
    const auto& [times, sizes, tokens] = totals;
    kinds.push_back(
        {.kind = kind,
         .percentiles = Percentiles::of(times),
         .mean_batch_size = static_cast<double>(sizes.total()) / static_cast<double>(sizes.count()),
         .max_batch_size = sizes.percentile(100).value_or(0),
         .tokens = tokens.count() == times.count() ? Number(tokens.total()) : std::nullopt,
         .partial = partial});
  }
  tables.emplace_back("engine_steps", std::move(steps));
  tables.emplace_back("engine_step_kinds", std::move(kinds));
}

}  // namespace tracewick::analysis::serving
