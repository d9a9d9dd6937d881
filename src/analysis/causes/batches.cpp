#include "analysis/causes/batches.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/causes/tally.hpp"
#include "analysis/loop.hpp"
#include "trace/operator_inputs.hpp"

namespace tracewick::analysis {
namespace {

/// No work grows faster than the cube of a length.
constexpr double kHighestPower = 3;

std::string shape_text(const trace::Batch& batch) {
  std::string text;
  for (const std::int64_t size : batch.sizes)
    text += fmt::format("{}{}", text.empty() ? "" : "x", size);
  return text;
}

}  // namespace

std::vector<trace::Batch> batches_from_shapes(const trace::Part& part,
                                              const trace::Process& process) {
  constexpr double kMostElements = 0x1p40;
  const trace::Track* const loop = process.loop_thread();
  const std::vector<trace::Step>& steps = process.steps.list;
  std::vector<trace::Batch> batches;
  if (loop == nullptr || steps.empty() || !has_shapes(part.details)) return batches;
  std::vector<std::optional<std::size_t>> inputs_by_name(part.names.size());
  for (trace::NameId id = 0; id < part.names.size(); ++id)
    inputs_by_name[id] = batch_input_of(part.names[id]);
  auto step = steps.begin();
  part.for_each_slice(*loop, [&](const trace::Slice& slice) {
    while (step != steps.end() && step->host.end <= slice.start) ++step;
    if (step == steps.end() || slice.start < step->host.start || slice.detail == trace::kNoDetail)
      return;
    const std::optional<std::size_t> input = inputs_by_name[slice.name];
    std::vector<trace::OperatorInput> inputs =
        input ? inputs_of(part.details, slice.detail) : std::vector<trace::OperatorInput>();
    if (!input || *input >= inputs.size()) return;
    trace::Batch batch{step->number, std::move(inputs[*input].sizes)};
    double elements = 1;
    for (const std::int64_t size : batch.sizes) elements *= static_cast<double>(size);
    if (batch.sizes.empty() || !(elements <= kMostElements)) return;
    batch.elements = std::llround(elements);
    batches.push_back(std::move(batch));
    ++step;
  });
  std::ranges::stable_sort(batches, {}, &trace::Batch::step);
  return batches;
}

const trace::Batch* batch_of_step(const trace::Process& process, std::int64_t step) {
  const std::vector<trace::Batch>& all = process.history.batches;
  const auto next = std::ranges::upper_bound(all, step, {}, &trace::Batch::step);
  return next == all.begin() ? nullptr : &next[-1];
}

void BatchSizes::add(const Input& input) {
  const trace::Process& process = input.process;
  if (input.probes == nullptr || process.history.batches.empty()) return;
  std::vector<const trace::Batch*> batches;
  double sum = 0;
  for (const trace::Step& step : process.steps.list) {
    const trace::Batch* const batch =
        step.is_steady() ? batch_of_step(process, step.number) : nullptr;
    if (batch == nullptr) continue;
    batches.push_back(batch);
    sum += static_cast<double>(batch->elements);
  }
  if (batches.empty()) return;
  std::ranges::stable_sort(batches, {}, &trace::Batch::elements);
  const trace::Batch& median = *batches[(batches.size() - 1) / 2];
  BatchRow& row = rows.emplace_back(BatchRow{
      input.owner(), shape_text(*batches.front()), shape_text(median), shape_text(*batches.back()),
      std::llround(sum / static_cast<double>(batches.size()))});
  if (batches.back()->elements == median.elements || median.elements == 0) return;

  const Loop loop(input);
  const Nanos usual = std::max<Nanos>(1, loop.row().busy_median_ns);
  Nanos known_excess = 0;
  double ratios = 0;
  for (const std::size_t at : loop.slow_positions()) {
    const trace::Step& step = process.steps.list[at];
    const trace::Batch* const batch = batch_of_step(process, step.number);
    if (batch == nullptr) continue;
    const Nanos excess = step.time.length() - usual;
    known_excess += excess;
    const double ratio =
        static_cast<double>(batch->elements) / static_cast<double>(median.elements);
    if (ratio < kLargerBatch) continue;
    ++row.slow_steps;
    ratios += ratio;
    row.slow_excess_ns +=
        std::llround(std::min(static_cast<double>(excess),
                              static_cast<double>(usual) * (std::pow(ratio, kHighestPower) - 1)));
  }
  if (row.slow_steps == 0) return;
  row.slow_ratio = ratios / static_cast<double>(row.slow_steps);
  row.slow_excess_ns = share_of(loop.row().slow_excess_ns, row.slow_excess_ns, known_excess);
}

}  // namespace tracewick::analysis
