#include "analysis/gpu/attribution.hpp"

#include <unordered_map>
#include <utility>

namespace tracewick::analysis::gpu {
namespace {

/// For each name, the time of all scopes at or inside it. A name that recurs counts once.
std::vector<Nanos> inclusive_times(const std::vector<Scope>& scopes,
                                   const std::vector<Nanos>& by_scope, std::size_t names) {
  std::vector<Nanos> times(names);
  std::vector<std::uint32_t> counted_for(names, kNone);
  for (std::uint32_t inner = 0; inner < scopes.size(); ++inner) {
    if (by_scope[inner] == 0) continue;
    for (std::uint32_t at = inner; at != kNone; at = scopes[at].outer) {
      const trace::NameId name = scopes[at].name;
      if (std::exchange(counted_for[name], inner) != inner) times[name] += by_scope[inner];
    }
  }
  return times;
}

}  // namespace

void Attribution::add(const Timeline& timeline, CallTimes& calls) {
  const trace::Names& names = timeline.part.names;
  const std::vector<Scope>& scopes = timeline.launches.scopes;
  std::vector<Nanos> by_scope(scopes.size());
  std::unordered_map<std::uint64_t, Nanos> by_operator_and_detail;
  for (const Stream& stream : timeline.work.streams) {
    for (const Work& item : stream.work) {
      const Launch* const launch = timeline.launches.of(item);
      if (launch == nullptr) continue;
      const Nanos time = stream.own_time(item);
      if (launch->modules != kNone) by_scope[launch->modules] += time;
      if (launch->annotations != kNone) by_scope[launch->annotations] += time;
      if (launch->innermost_operator == kNone) continue;
      by_operator_and_detail[(std::uint64_t{launch->innermost_operator} << 32U) |
                             launch->operator_detail] += time;
    }
  }

  const trace::Details& details = timeline.part.details;
  for (const auto& [key, time] : by_operator_and_detail) {
    const trace::Name& name = names[static_cast<trace::NameId>(key >> 32U)];
    const auto detail = static_cast<trace::DetailId>(key);
    calls.add_gpu_time(name, time);
    if (const auto dims = details.text(detail, trace::argument::kInputDims)) {
      const std::string types(details.text(detail, trace::argument::kInputTypes).value_or(""));
      shapes_[{name.text, std::string(*dims), types}] += time;
    }
  }
  add_scopes(names, scopes, by_scope, calls);
}

void Attribution::add_scopes(const trace::Names& names, const std::vector<Scope>& scopes,
                             const std::vector<Nanos>& by_scope, CallTimes& calls) {
  const auto module_of = [&](trace::NameId id) {
    if (names.category(id) != trace::Category::kFunction) return static_cast<ModuleTime*>(nullptr);
    return &modules_[names[id].text.substr(kModulePrefix.size())];
  };
  const std::vector<Nanos> totals = inclusive_times(scopes, by_scope, names.size());
  for (trace::NameId id = 0; id < names.size(); ++id) {
    if (totals[id] == 0) continue;
    if (ModuleTime* const module = module_of(id)) {
      module->total += totals[id];
    } else {
      calls.add_gpu_time(names[id], totals[id]);
    }
  }
  for (std::size_t at = 0; at < scopes.size(); ++at) {
    if (by_scope[at] == 0) continue;
    if (ModuleTime* const module = module_of(scopes[at].name)) module->self += by_scope[at];
  }
}

void Attribution::merge(const Attribution& other) {
  for (const auto& [key, time] : other.shapes_) shapes_[key] += time;
  for (const auto& [name, time] : other.modules_) {
    ModuleTime& ours = modules_[name];
    ours.total += time.total;
    ours.self += time.self;
  }
}

void Attribution::append_to(Tables& tables) const {
  Table shapes{"gpu_shapes", {"operator", "input_dims", "input_types", "gpu_ns"}};
  for (const auto& [key, time] : shapes_) shapes.add(key[0], key[1], text_or_null(key[2]), time);
  Table modules{"gpu_modules", {"name", "gpu_ns", "self_gpu_ns"}};
  for (const auto& [name, time] : modules_) modules.add(name, time.total, time.self);
  for (Table* table : {&shapes, &modules}) {
    table->rank_by("gpu_ns");
    tables.push_back(std::move(*table));
  }
}

}  // namespace tracewick::analysis::gpu
