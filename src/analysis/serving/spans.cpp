#include "analysis/serving/spans.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace tracewick::analysis::serving {
namespace {

struct SpanRow {
  std::string name;
  Percentiles percentiles;
  bool partial = false;
  TRACEWICK_FIELDS(name, percentiles, partial)
};

}  // namespace

void Spans::add(const Input& input) {
  for (const auto& [id, times] : input.host.spans) {
    const std::string& name = input.part.names[id].text;
    if (trace::annotated_engine_step(name)) continue;
    by_name[name].merge(times);
    partial = partial || input.process.has_lost_events() ||
              std::ranges::any_of(input.process.omissions.gaps, &trace::Gap::paused);
  }
}

void Spans::finish(Tables& tables) {
  std::vector<SpanRow> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, times] : by_name) rows.push_back({name, Percentiles::of(times), partial});
  tables.emplace_back("spans", ranked(std::move(rows),
                                      [](const SpanRow& row) { return row.percentiles.total_ns; }));
}

}  // namespace tracewick::analysis::serving
