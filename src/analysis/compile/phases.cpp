#include "analysis/compile/phases.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "trace/coverage.hpp"

namespace tracewick::analysis::compile {
namespace {

using enum Phase;

struct Rule {
  std::string_view pattern;  ///< May begin or end with `*`.
  Phase phase;
};

/// torch names an event by its `phase_name` where it has one; older logs use the key.
constexpr auto kRules = std::to_array<Rule>({
    {"entire_frame_compile", kDynamo},
    {"_compile.compile_inner", kDynamo},
    {"bytecode_tracing", kDynamo},
    {"compile_attempt_*", kDynamo},
    {"fullgraph_capture", kDynamo},
    {"*_guards", kGuards},
    {"guard_collective", kGuards},
    {"create_aot_dispatcher_function", kAotAutograd},
    {"aot_*", kAotAutograd},
    {"min_cut_rematerialization_partition", kAotAutograd},
    {"inductor_compile", kInductor},
    {"inductor_import", kInductor},
    {"compile_fx*", kInductor},
    {"fx_codegen_and_compile", kInductor},
    {"_recursive_*", kInductor},
    {"code_gen", kInductor},
    {"GraphLowering.*", kInductor},
    {"Scheduler.*", kInductor},
    {"compile_file", kBuild},
    {"run_command_and_check", kBuild},
    {"cpp_wrapper_compile", kBuild},
    {"AotCodeCompiler.compile", kBuild},
    {"aoti_compile_fatbin", kBuild},
    {"aoti_precompile_header", kBuild},
    {"CachingAutotuner.slow_precompile_config", kBuild},
    {"*_template_precompiling", kBuild},
    {"CachingAutotuner.*", kAutotune},
    {"*_template_autotuning", kAutotune},
    {"benchmark_*", kAutotune},
    {"*.benchmark", kAutotune},
    {"*.benchmark_cpu", kAutotune},
    {"*.benchmark_gpu", kAutotune},
    {"pad_mm_benchmark*", kAutotune},
    {"collective_compute_do_bench", kAutotune},
    {"AOTAutogradCache.*", kCacheLoad},
    {"CompiledArtifact.load", kCacheLoad},
    {"after_deserialization", kCacheLoad},
    {"TritonBundler.read_and_emit", kCacheLoad},
    {"TritonBundler.load_*", kCacheLoad},
    {"entire_backward_compile", kBackward},
    {"backward._backward_impl", kBackward},
    {"compiled_autograd", kBackward},
    {"cudagraphify*", kCudaGraph},
    {"CUDAGraph*", kCudaGraph},
});

bool matches(std::string_view pattern, std::string_view name) {
  if (pattern.starts_with('*')) return name.ends_with(pattern.substr(1));
  if (pattern.ends_with('*')) return name.starts_with(pattern.substr(0, pattern.size() - 1));
  return name == pattern;
}

std::optional<Phase> phase_named(std::string_view name) {
  for (std::size_t at = 0; at < kPhaseLabels.size(); ++at) {
    if (name == kPhaseLabels[at]) return static_cast<Phase>(at);
  }
  for (const Rule& rule : kRules) {
    if (matches(rule.pattern, name)) return rule.phase;
  }
  return std::nullopt;
}

/// Running the generated module builds its kernels, or only loads them if they are cached.
bool readies_kernels(std::string_view name) {
  return name == "PyCodeCache.load_by_key_path" || name.starts_with("async_compile.") ||
         name == "StaticAutotunerFuture.warm_precompile" || name == "reload_kernel_in_parent";
}

bool makes_cache_key(std::string_view name) {
  return name == "inductor_codecache_torch_key" || name.starts_with("CacheBase.");
}

bool calls_back_end(std::string_view name) {
  return name == "backend_compile" || name == "OutputGraph.call_user_compiler";
}

bool uses_inductor(const trace::Compilation& compilation) {
  return compilation.cache != trace::CacheResult::kOff ||
         std::ranges::any_of(compilation.stages, [](const trace::TimedSpan& stage) {
           return phase_named(stage.name) == kInductor;
         });
}

struct Parent {
  trace::Nanos end;
  Phase phase;
  bool in_backward;
};

}  // namespace

std::vector<Phase> phases_of_stages(const trace::Compilation& compilation) {
  const std::vector<trace::TimedSpan>& stages = compilation.stages;
  std::vector<std::size_t> order(stages.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t left, std::size_t right) {
    return trace::encloses_or_precedes(stages[left].time, stages[right].time);
  });
  const bool inductor = uses_inductor(compilation);
  const bool hit = compilation.cache == trace::CacheResult::kHit;
  const Parent root{trace::kAllTime.end, compilation.id.empty() ? kInductor : kDynamo, false};

  std::vector<Phase> phases(stages.size());
  std::map<std::int64_t, std::vector<Parent>> stacks;
  for (const std::size_t at : order) {
    const trace::TimedSpan& stage = stages[at];
    std::vector<Parent>& stack = stacks[stage.tid];
    while (!stack.empty() && stack.back().end <= stage.time.start) stack.pop_back();
    const Parent parent = stack.empty() ? root : stack.back();
    Phase phase = phase_named(stage.name).value_or(parent.phase);
    if (calls_back_end(stage.name) && inductor && phase != kCacheLoad) phase = kInductor;
    if (hit && makes_cache_key(stage.name)) phase = kCacheLoad;
    if (readies_kernels(stage.name)) phase = hit || phase == kCacheLoad ? kCacheLoad : kBuild;
    // The lazy backward only calls AOTAutograd and Inductor, so their time must count as its own.
    if (parent.in_backward && (phase == kAotAutograd || phase == kInductor)) phase = kBackward;
    stack.push_back({stage.time.end, phase, parent.in_backward || phase == kBackward});
    phases[at] = phase;
  }
  return phases;
}

}  // namespace tracewick::analysis::compile
