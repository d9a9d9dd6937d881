#pragma once

#include <string>
#include <vector>

#include "analysis/input.hpp"
#include "analysis/status/member.hpp"

namespace tracewick::analysis {

struct LossRow {
  std::string kind;
  std::uint64_t count = 0;
  std::string meaning;
  TRACEWICK_FIELDS(kind, count, meaning)
};

std::vector<LossRow> loss_rows(const trace::Losses& losses);
inline Table losses_table(const trace::Losses& losses) { return {"losses", loss_rows(losses)}; }

/// The processes of a trace, and how each stands or ended.
struct Overview {
  struct Facts {
    std::optional<trace::StepSource> step_source;
    Number tracing_cost_ns;
    bool loader_worker = false;
    bool pruned = false;  ///< It stands for all helper processes whose files were pruned.
    TRACEWICK_FIELDS(step_source, tracing_cost_ns, loader_worker, pruned)
  };

  std::vector<status::Member> members;
  std::vector<Facts> facts;  ///< One for each member.
  TRACEWICK_FIELDS(members, facts)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
