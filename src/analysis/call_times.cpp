#include "analysis/call_times.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tracewick::analysis {

using trace::Category;

void CallTimes::add(const trace::Part& part, const trace::Process& process, const HostSweep& host) {
  std::vector<CallTotals> all = host.by_name;
  for (const trace::EarlierTotals& earlier : process.omissions.earlier) {
    all[earlier.name] += {earlier.calls, earlier.total, earlier.self};
  }
  const Shortfall shortfall = shortfall_of(part, process);
  for (trace::NameId id = 0; id < all.size(); ++id) {
    if (all[id].calls == 0 && all[id].self == 0) continue;
    Totals& totals = by_name_[part.names[id]];
    totals.host += all[id];
    const Category category = part.names.category(id);
    if (category == Category::kFunction) totals.partial |= shortfall.functions;
    if (category == Category::kOperator) totals.partial |= shortfall.operators;
    totals.partial |= shortfall.others;
  }
  for (const trace::NameId id : process.omissions.muted) {
    Totals& totals = by_name_[part.names[id]];
    totals.muted = totals.partial = true;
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
    ours.partial |= totals.partial;
    ours.muted |= totals.muted;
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
                  {"name", "file", "line", "calls", "total_ns", "self_ns", "self_in_steps_ns",
                   "partial", "muted"}};
  Table operators{
      "operators",
      {"name", "calls", "total_ns", "self_ns", "self_in_steps_ns", "gpu_ns", "partial"}};
  Table annotations{"annotations", {"name", "category", "calls", "total_ns", "gpu_ns", "partial"}};
  for (const auto* entry : ranked) {
    const trace::Name& name = entry->first;
    const auto& [host, gpu, partial, muted] = entry->second;
    switch (name.category) {
      case Category::kFunction:
        functions.add(name.text, name.file, name.line, host.calls, host.total, host.self,
                      host.self_in_steps, partial, muted);
        break;
      case Category::kOperator:
        operators.add(name.text, host.calls, host.total, host.self, host.self_in_steps, gpu,
                      partial);
        break;
      default:
        annotations.add(name.text, name.category_label(), host.calls, host.total, gpu, partial);
    }
  }
  tables.push_back(std::move(functions));
  tables.push_back(std::move(operators));
  tables.push_back(std::move(annotations));
}

}  // namespace tracewick::analysis
