#include "analysis/model/throughput.hpp"

#include <algorithm>
#include <set>

#include "analysis/causes/batches.hpp"
#include "analysis/causes/loop_states.hpp"
#include "analysis/model/scans.hpp"
#include "trace/operator_inputs.hpp"

namespace tracewick::analysis::model {
namespace {

/// A step may accumulate gradients over several batches. A GAN has a pass for each optimiser.
double batches_per_step(const Input& input) {
  const std::vector<Nanos>& passes = input.model->phases.backward_passes();
  double count = 0;
  double updates = 0;
  for (const trace::Step& step : input.process.steps.list) {
    if (!step.is_steady() || step.events == trace::StepEvents::kGone) continue;
    count += static_cast<double>(std::ranges::lower_bound(passes, step.host.end) -
                                 std::ranges::lower_bound(passes, step.host.start));
    updates += step.updates;
  }
  return updates == 0 ? 1 : std::max(1.0, count / updates);
}

/// Whether an embedding was given a tensor with the shape of some batch.
bool has_tokens(const Input& input) {
  const trace::Part& part = input.part;
  std::set<std::vector<std::int64_t>> shapes;
  for (const trace::Batch& batch : input.process.history.batches) {
    if (batch.sizes.size() == 2) shapes.insert(batch.sizes);
  }
  std::set<trace::NameId> embeddings;
  for (trace::NameId id = 0; id < part.names.size() && !shapes.empty(); ++id) {
    if (embeds_tokens(part.names[id])) embeddings.insert(id);
  }
  if (embeddings.empty()) return false;
  bool found = false;
  part.scan(*input.process.loop_thread(), [&](const trace::SliceBatch& batch) {
    for (std::size_t row = 0; row < batch.size() && !found; ++row) {
      if (batch.details[row] == trace::kNoDetail || !embeddings.contains(batch.names[row]))
        continue;
      const std::vector<trace::OperatorInput> inputs = inputs_of(part.details, batch.details[row]);
      found = inputs.size() > 1 && shapes.contains(inputs[1].sizes);
    }
  });
  return found;
}

}  // namespace

std::optional<ThroughputRow> throughput_of(const Input& input, std::int64_t steady_steps) {
  double steps = 0;
  double samples = 0;
  double elements = 0;
  for (const trace::Step& step : input.process.steps.list) {
    const trace::Batch* const batch =
        step.is_steady() ? batch_of_step(input.process, step.number) : nullptr;
    if (batch == nullptr || batch->sizes.empty()) continue;
    ++steps;
    samples += batch->passes > 0
                   ? static_cast<double>(batch->rows) / static_cast<double>(batch->passes)
                   : static_cast<double>(batch->sizes[0]);
    elements += static_cast<double>(batch->elements);
  }
  const Nanos span = sampled_span(input);
  if (steps == 0 || span <= 0 || !input.process.steps.trains) return std::nullopt;
  const double batches = batches_per_step(input);
  const double per_second =
      1e9 * batches * static_cast<double>(steady_steps) / static_cast<double>(span) / steps;
  ThroughputRow row{.owner = input.owner(),
                    .samples_per_second = samples * per_second,
                    .batches_per_step = batches,
                    .counted = "the first dimension of the model's first input"};
  if (has_tokens(input)) {
    row.tokens_per_second = elements * per_second;
    row.counted += ", and its elements with any padding";
  }
  return row;
}

}  // namespace tracewick::analysis::model
