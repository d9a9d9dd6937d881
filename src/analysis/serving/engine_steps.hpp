#pragma once

#include <map>
#include <vector>

#include "analysis/input.hpp"
#include "analysis/serving/percentiles.hpp"

namespace tracewick::analysis::serving {

struct EngineStepRow {
  Owner owner;
  std::int64_t engine_step = 0;
  trace::EngineStepKind kind{};
  Moment start_ns;
  Nanos duration_ns = 0;
  std::int64_t batch_size = 0;
  Number tokens, prefill_tokens;
  TRACEWICK_FIELDS(owner, engine_step, kind, start_ns, duration_ns, batch_size, tokens,
                   prefill_tokens)
};

struct EngineSteps {
  struct Totals {
    Distribution times, batch_sizes, tokens;
    TRACEWICK_FIELDS(times, batch_sizes, tokens)
  };

  std::vector<EngineStepRow> steps;
  std::map<trace::EngineStepKind, Totals> by_kind;
  bool partial = false;  ///< Earlier steps were overwritten.
  TRACEWICK_FIELDS(steps, by_kind, partial)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::serving
