#include "analysis/call_times.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tracewick::analysis {

using trace::Category;

void CallTimes::add(const trace::Part& part, const HostSweep& host) {
  for (trace::NameId id = 0; id < host.by_name.size(); ++id) {
    const CallTotals& totals = host.by_name[id];
    if (totals.calls != 0 || totals.self != 0) by_name_[part.names[id]].host += totals;
  }
}

void CallTimes::add_gpu_time(const trace::Name& name, trace::Nanos time) {
  by_name_[name].gpu += time;
}

void CallTimes::merge(CallTimes&& other) {
  CallTimes rest = std::move(other);
  by_name_.merge(rest.by_name_);
  for (const auto& [name, totals] : rest.by_name_) {
    Totals& ours = by_name_[name];
    ours.host += totals.host;
    ours.gpu += totals.gpu;
  }
}

void CallTimes::append_to(Tables& tables) const {
  std::vector<const decltype(by_name_)::value_type*> ranked;
  ranked.reserve(by_name_.size());
  for (const auto& entry : by_name_) ranked.push_back(&entry);
  std::ranges::sort(ranked, [](const auto* left, const auto* right) {
    return std::tie(right->second.host.self, right->second.host.total, left->first) <
           std::tie(left->second.host.self, left->second.host.total, right->first);
  });

  Table functions{"functions",
                  {"name", "file", "line", "calls", "total_ns", "self_ns", "self_in_steps_ns"}};
  Table operators{"operators",
                  {"name", "calls", "total_ns", "self_ns", "self_in_steps_ns", "gpu_ns"}};
  Table annotations{"annotations", {"name", "category", "calls", "total_ns", "gpu_ns"}};
  for (const auto* entry : ranked) {
    const trace::Name& name = entry->first;
    const auto& [host, gpu] = entry->second;
    switch (name.category) {
      case Category::kFunction:
        functions.add(name.text, name.file, name.line, host.calls, host.total, host.self,
                      host.self_in_steps);
        break;
      case Category::kOperator:
        operators.add(name.text, host.calls, host.total, host.self, host.self_in_steps, gpu);
        break;
      default:
        annotations.add(name.text, name.category_label(), host.calls, host.total, gpu);
    }
  }
  tables.push_back(std::move(functions));
  tables.push_back(std::move(operators));
  tables.push_back(std::move(annotations));
}

}  // namespace tracewick::analysis
