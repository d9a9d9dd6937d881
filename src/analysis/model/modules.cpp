#include "analysis/model/modules.hpp"

#include "analysis/model/blocks.hpp"
#include "analysis/model/module_scan.hpp"

namespace tracewick::analysis::model {
namespace {

struct ModuleRow {
  std::string name, block;
  std::int64_t calls = 0;
  Nanos forward_ns = 0;
  Number backward_ns;
  Nanos forward_gpu_ns = 0;
  Number backward_gpu_ns;
  Nanos evaluation_ns = 0, recomputation_ns = 0, evaluation_gpu_ns = 0, recomputation_gpu_ns = 0;
  Nanos step_ns = 0;
  bool partial = false;
  TRACEWICK_FIELDS(name, block, calls, forward_ns, backward_ns, forward_gpu_ns, backward_gpu_ns,
                   evaluation_ns, recomputation_ns, evaluation_gpu_ns, recomputation_gpu_ns,
                   step_ns, partial)
};

}  // namespace

void Modules::add(const Input& input) {
  if (input.model != nullptr) scan_modules(input, *this);
}

void Modules::finish(Tables& tables) const {
  std::vector<ModulePath> paths;
  paths.reserve(by_path.size());
  for (const auto& [path, totals] : by_path) paths.push_back({path, totals.is_compiled});
  std::vector<std::string> blocks = folded_paths(paths);
  std::vector<ModuleRow> rows;
  for (const auto& [path, totals] : by_path) {
    const auto& [calls, host, gpu, is_compiled] = totals;
    rows.push_back({.name = path,
                    .block = std::move(blocks[rows.size()]),
                    .calls = calls,
                    .forward_ns = host.forward,
                    .backward_ns = lacks_sequences ? Number() : host.backward,
                    .forward_gpu_ns = gpu.forward,
                    .backward_gpu_ns = lacks_sequences ? Number() : gpu.backward,
                    .evaluation_ns = host.evaluation,
                    .recomputation_ns = host.recomputation,
                    .evaluation_gpu_ns = gpu.evaluation,
                    .recomputation_gpu_ns = gpu.recomputation,
                    .step_ns = step_time(totals),
                    .partial = lacks_events});
  }
  tables.emplace_back("modules", ranked(std::move(rows), &ModuleRow::step_ns));
}

}  // namespace tracewick::analysis::model
