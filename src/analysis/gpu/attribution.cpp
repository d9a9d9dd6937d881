#include "analysis/gpu/attribution.hpp"

#include <unordered_map>
#include <utility>

#include "analysis/gpu/explanation.hpp"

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

struct GpuShapeRow {
  std::string operator_;
  std::string input_dims;
  Text input_types;
  Nanos gpu_ns = 0;
  TRACEWICK_FIELDS(operator_, input_dims, input_types, gpu_ns)
};

struct GpuCallerRow {
  std::string operator_;
  std::string function;
  Nanos gpu_ns = 0;
  TRACEWICK_FIELDS(operator_, function, gpu_ns)
};

struct GpuModuleRow {
  std::string name;
  Nanos gpu_ns = 0;
  Nanos self_gpu_ns = 0;
  TRACEWICK_FIELDS(name, gpu_ns, self_gpu_ns)
};

}  // namespace

LaunchedTime launched_time(const Timeline& timeline) {
  const std::vector<Scope>& scopes = timeline.launches.scopes;
  LaunchedTime launched{.by_scope = std::vector<Nanos>(scopes.size())};
  auto& [by_name, by_scope, by_operator_and_detail, by_operator_and_function] = launched;
  for (const Stream& stream : timeline.work.streams) {
    for (const Work& item : stream.work) {
      const Launch* const launch = timeline.launches.of(item);
      if (launch == nullptr) continue;
      const Nanos time = stream.own_time(item);
      if (launch->modules != kNone) by_scope[launch->modules] += time;
      if (launch->annotations != kNone) by_scope[launch->annotations] += time;
      if (launch->innermost_operator == kNone) continue;
      const std::uint64_t operation = std::uint64_t{launch->innermost_operator} << 32U;
      by_operator_and_detail[operation | launch->operator_detail] += time;
      if (launch->function != kNone) by_operator_and_function[operation | launch->function] += time;
    }
  }

  by_name = inclusive_times(scopes, by_scope, timeline.part.names.size());
  for (const auto& [key, time] : by_operator_and_detail) by_name[key >> 32U] += time;
  return launched;
}

void Attribution::add(const Input& input) {
  if (input.gpu == nullptr) return;
  const trace::Names& names = input.part.names;
  const trace::Details& details = input.part.details;
  const LaunchedTime& launched = input.gpu->launched;
  for (const auto& [key, time] : launched.by_operator_and_detail) {
    const auto detail = static_cast<trace::DetailId>(key);
    if (const auto dims = details.text(detail, trace::argument::kInputDims)) {
      const std::string types(details.text(detail, trace::argument::kInputTypes).value_or(""));
      shapes[{names[static_cast<trace::NameId>(key >> 32U)].text, std::string(*dims), types}] +=
          time;
    }
  }
  for (const auto& [key, time] : launched.by_operator_and_function) {
    callers[{names[static_cast<trace::NameId>(key >> 32U)].text,
             located(names[static_cast<trace::NameId>(key)], 2)}] += time;
  }
  const auto credit = [&](trace::NameId id, Nanos ModuleTime::* figure, Nanos time) {
    if (time == 0 || names.role(id) != trace::Role::kModule) return;
    modules[std::string(module_name(names[id]))].*figure += time;
  };
  for (trace::NameId id = 0; id < names.size(); ++id)
    credit(id, &ModuleTime::total, launched.by_name[id]);
  const std::vector<Scope>& scopes = input.gpu->timeline.launches.scopes;
  for (std::size_t at = 0; at < scopes.size(); ++at)
    credit(scopes[at].name, &ModuleTime::self, launched.by_scope[at]);
}

void Attribution::finish(Tables& tables) const {
  std::vector<GpuShapeRow> by_shape;
  by_shape.reserve(shapes.size());
  for (const auto& [key, time] : shapes)
    by_shape.push_back({key[0], key[1], text_or_null(key[2]), time});
  std::vector<GpuCallerRow> by_caller;
  by_caller.reserve(callers.size());
  for (const auto& [key, time] : callers) by_caller.push_back({key[0], key[1], time});
  std::vector<GpuModuleRow> by_module;
  by_module.reserve(modules.size());
  for (const auto& [name, time] : modules) by_module.push_back({name, time.total, time.self});
  tables.emplace_back("gpu_shapes", ranked(std::move(by_shape), &GpuShapeRow::gpu_ns));
  tables.emplace_back("gpu_callers", ranked(std::move(by_caller), &GpuCallerRow::gpu_ns));
  tables.emplace_back("gpu_modules", ranked(std::move(by_module), &GpuModuleRow::gpu_ns));
}

}  // namespace tracewick::analysis::gpu
