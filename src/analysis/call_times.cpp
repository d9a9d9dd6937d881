#include "analysis/call_times.hpp"

#include <algorithm>
#include <tuple>

#include "analysis/gpu/explanation.hpp"

namespace tracewick::analysis {

namespace {

using trace::Category;

struct FunctionRow {
  std::string name;
  std::string file;
  std::uint32_t line = 0;
  std::uint64_t calls = 0;
  Nanos total_ns = 0, self_ns = 0, self_in_steps_ns = 0;
  bool partial = false, muted = false, idle = false;
  Text module;
  trace::Role role{};
  TRACEWICK_FIELDS(name, file, line, calls, total_ns, self_ns, self_in_steps_ns, partial, muted,
                   idle, module, role)
};

struct OperatorRow {
  std::string name;
  std::uint64_t calls = 0;
  Nanos total_ns = 0, self_ns = 0, self_in_steps_ns = 0, gpu_ns = 0;
  bool partial = false;
  trace::Role role{};
  TRACEWICK_FIELDS(name, calls, total_ns, self_ns, self_in_steps_ns, gpu_ns, partial, role)
};

struct AnnotationRow {
  std::string name;
  std::string category;
  std::uint64_t calls = 0;
  Nanos total_ns = 0, gpu_ns = 0;
  bool partial = false;
  trace::Role role{};
  TRACEWICK_FIELDS(name, category, calls, total_ns, gpu_ns, partial, role)
};

/// Whether calls of a category may be missing from a process's totals.
class Shortfall {
 public:
  Shortfall(const trace::Losses& losses, const trace::Process& process) {
    const trace::Omissions& omissions = process.omissions;
    // An export that was cut in time holds events, but no totals.
    const bool lacks_totals = losses.count("ring_overwritten") != 0 && omissions.earlier.empty() &&
                              std::ranges::any_of(process.tracks, [](const trace::Track& track) {
                                return track.complete_from != trace::kAllTime.start;
                              });
    any_ = lacks_totals || losses.count("paused") != 0 || losses.count("no_space") != 0 ||
           losses.count("totals_incomplete") != 0 || losses.count("damaged_chunks") != 0;
    const bool short_ones = losses.count("filtered_short") != 0;
    const bool lacks_mutings = losses.count("functions_muted") != 0 && omissions.muted.empty();
    functions_ = short_ones || lacks_mutings || losses.count("filtered_deep") != 0;
    operators_ = short_ones || losses.count("operators_sampled") != 0;
  }

  [[nodiscard]] bool affects(Category category) const {
    return any_ || (category == Category::kFunction && functions_) ||
           (category == Category::kOperator && operators_);
  }

 private:
  bool any_, functions_, operators_;
};

}  // namespace

void CallTimes::add(const Input& input) {
  const trace::Names& names = input.part.names;
  const trace::Omissions& omissions = input.process.omissions;
  std::vector<CallTotals> all = input.host.by_name;
  if (all.empty()) return;  // An outline has no sweep.
  for (const trace::EarlierTotals& earlier : omissions.earlier) {
    all[earlier.name] += {earlier.calls, earlier.total, earlier.self};
  }
  for (const trace::EarlierTotals& earlier : omissions.earlier_in_steps) {
    CallTotals& totals = all[earlier.name];
    totals.self_in_steps = std::min(totals.self, totals.self_in_steps + earlier.self);
  }
  const Shortfall shortfall(input.part.all_losses(), input.process);
  for (trace::NameId id = 0; id < all.size(); ++id) {
    if (all[id].calls == 0 && all[id].self == 0) continue;
    Totals& totals = by_name[names[id]];
    totals.host += all[id];
    totals.partial |= shortfall.affects(names.category(id));
    if (input.gpu != nullptr) totals.gpu += input.gpu->launched.by_name[id];
  }
  for (const trace::NameId id : omissions.muted) {
    Totals& totals = by_name[names[id]];
    totals.muted = totals.partial = true;
  }
}

void CallTimes::finish(Tables& tables) {
  std::vector<const decltype(by_name)::value_type*> order;
  order.reserve(by_name.size());
  for (const auto& entry : by_name) order.push_back(&entry);
  std::ranges::sort(order, [](const auto* left, const auto* right) {
    return std::tie(right->second.host.self, right->second.host.total, left->first) <
           std::tie(left->second.host.self, left->second.host.total, right->first);
  });

  std::vector<FunctionRow> functions;
  std::vector<OperatorRow> operators;
  std::vector<AnnotationRow> annotations;
  for (const auto* entry : order) {
    const trace::Name& name = entry->first;
    const auto& [host, gpu, partial, muted] = entry->second;
    const trace::Role role = meaning_of(name).role;
    if (name.category == Category::kFunction) {
      functions.push_back(
          {.name = name.text,
           .file = name.file,
           .line = name.line,
           .calls = host.calls,
           .total_ns = host.total,
           .self_ns = host.self,
           .self_in_steps_ns = host.self_in_steps,
           .partial = partial,
           .muted = muted,
           .idle = is_idle(role),
           .module = role == trace::Role::kModule ? Text(module_name(name)) : Text(),
           .role = role});
    } else if (name.category == Category::kOperator) {
      operators.push_back({.name = name.text,
                           .calls = host.calls,
                           .total_ns = host.total,
                           .self_ns = host.self,
                           .self_in_steps_ns = host.self_in_steps,
                           .gpu_ns = gpu,
                           .partial = partial,
                           .role = role});
    } else {
      annotations.push_back({.name = name.text,
                             .category = std::string(name.category_label()),
                             .calls = host.calls,
                             .total_ns = host.total,
                             .gpu_ns = gpu,
                             .partial = partial,
                             .role = role});
    }
  }
  by_name = {};
  tables.emplace_back("functions", std::move(functions));
  tables.emplace_back("operators", std::move(operators));
  tables.emplace_back("annotations", std::move(annotations));
}

}  // namespace tracewick::analysis
