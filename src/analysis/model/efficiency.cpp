#include "analysis/model/efficiency.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/causes/loop_states.hpp"
#include "analysis/gpu/explanation.hpp"
#include "analysis/model/efficiency_scan.hpp"
#include "analysis/model/peaks.hpp"
#include "analysis/model/scans.hpp"
#include "trace/join.hpp"
#include "trace/operator_inputs.hpp"

namespace tracewick::analysis::model {
namespace {

struct EfficiencyRow {
  std::string operator_, input_dims;
  trace::OperatorKind kind{};
  Text precision;
  std::string device;
  std::int64_t calls = 0, flops = 0, bytes = 0;
  Nanos time_ns = 0;
  double flops_per_second = 0, bytes_per_second = 0, flops_per_byte = 0;
  std::optional<double> peak_flops_per_second, peak_bytes_per_second;
  Number odd_size;
  TRACEWICK_FIELDS(operator_, input_dims, kind, precision, device, calls, flops, bytes, time_ns,
                   flops_per_second, bytes_per_second, flops_per_byte, peak_flops_per_second,
                   peak_bytes_per_second, odd_size)
};

std::int64_t whole_number(double value) { return std::llround(std::min(value, 0x1p62)); }

double per_second(double amount, Nanos time) {
  return time <= 0 ? 0 : 1e9 * amount / static_cast<double>(time);
}

/// The precision that has the most FLOPs.
std::string main_precision(const ProcessWork& work) {
  std::map<std::string_view, double> flops;
  for (const auto& [key, totals] : work.shapes) flops[key.precision] += totals.flops;
  return std::string(
      std::ranges::max_element(flops, {}, &decltype(flops)::value_type::second)->first);
}

/// Whether all steps do the same work, judging by the batches and the sampled steps' FLOPs.
bool has_like_steps(const trace::Process& process, const std::vector<double>& flops) {
  const std::vector<trace::Batch>& batches = process.history.batches;
  return std::ranges::all_of(
             batches,
             [&](const trace::Batch& one) { return one.elements == batches[0].elements; }) &&
         std::ranges::count(flops, flops[0]) == std::ssize(flops);
}

/// If all steps do the same work, each has the FLOPs of a sampled step. Otherwise all are assumed
/// to have the sampled steps' FLOP/s, which recording shapes lowers a little.
void add_rates(const Input& input, const std::vector<double>& flops, double recomputed, Nanos time,
               ModelFlopsRow& row) {
  std::int64_t steady_steps = 0;
  for (const trace::Stretch& stretch : input.history.rows) steady_steps += stretch.steady_steps;
  const Nanos mean_step = sampled_span(input) / std::max<std::int64_t>(1, steady_steps);
  const double all = std::reduce(flops.begin(), flops.end());
  const bool is_exact = row.steps >= steady_steps || has_like_steps(input.process, flops);
  const double share =
      is_exact ? 1 / static_cast<double>(row.steps)
               : static_cast<double>(mean_step) / static_cast<double>(std::max<Nanos>(1, time));
  row.flops_per_step = whole_number(all * share);
  row.recomputed_flops_per_step = whole_number(recomputed * share);
  row.flops_per_second = per_second(all * share, mean_step);
}

std::optional<ModelFlopsRow> model_row(const Input& input, const ProcessWork& work) {
  const bool on_gpu = input.gpu != nullptr;
  const std::vector<trace::Step>& steps = input.process.steps.list;
  ModelFlopsRow row{.owner = input.owner(),
                    .device = device_of(input.process, on_gpu),
                    .precision = main_precision(work)};
  std::vector<double> flops;
  Nanos time = 0;
  double recomputed = 0;
  double all_flops = 0;
  Nanos with_formula = 0;
  for (std::size_t at = 0; at < work.steps.size(); ++at) {
    const StepWork& step = work.steps[at];
    if (!step.has_shapes) continue;
    row.operator_ns += on_gpu ? step.on_gpu : step.on_host;
    with_formula += on_gpu ? step.counted_on_gpu : step.counted_on_host;
    all_flops += step.flops;
    if (at == steps.size() || step.lacks_shapes || !steps[at].is_steady() ||
        steps[at].events == trace::StepEvents::kGone)
      continue;
    flops.push_back(step.flops);
    time += steps[at].time.length();
    recomputed += step.recomputed_flops;
  }
  if (all_flops == 0 || row.operator_ns <= 0) return std::nullopt;
  row.share_without_formula = std::clamp(
      1 - (static_cast<double>(with_formula) / static_cast<double>(row.operator_ns)), 0.0, 1.0);
  row.peak_flops_per_second = peak_flops(row.device, row.precision);
  row.steps = std::ssize(flops);
  if (flops.empty()) {
    row.flops_per_second = per_second(all_flops, row.operator_ns);
    return row;
  }
  add_rates(input, flops, recomputed, time, row);
  const auto devices = static_cast<double>(on_gpu ? input.gpu->timeline.work.devices.size() : 1);
  if (const std::optional<double> peak = row.peak_flops_per_second)
    row.utilization = row.flops_per_second / (devices * *peak);
  return row;
}

}  // namespace

std::string device_of(const trace::Process& process, bool on_gpu) {
  if (!on_gpu) return "cpu";
  return process.gpu_name.empty() ? "gpu" : process.gpu_name;
}

ShapeKey key_of(const trace::Part& part, const trace::Slice& call, const trace::OperatorWork& work,
                bool is_in_backward) {
  return {
      .operator_ = part.names[call.name].text,
      .input_dims =
          std::string(part.details.text(call.detail, trace::argument::kInputDims).value_or("")),
      .kind = work.kind,
      .precision = std::string(work.precision),
      .odd_size = work.odd_columns != 0 || is_in_backward ? work.odd_columns : work.odd_inner_size};
}

void Efficiency::add(const Input& input) {
  if (input.model == nullptr || !has_shapes(input.part.details)) return;
  ProcessWork work = scan_work(input);
  if (work.shapes.empty()) return;
  if (auto row = model_row(input, work)) models.push_back(std::move(*row));
  trace::join(shapes, work.shapes);
}

void Efficiency::finish(Tables& tables) {
  std::vector<EfficiencyRow> rows;
  rows.reserve(shapes.size());
  for (const auto& [key, totals] : shapes) {
    rows.push_back({.operator_ = key.operator_,
                    .input_dims = key.input_dims,
                    .kind = key.kind,
                    .precision = text_or_null(key.precision),
                    .device = key.device,
                    .calls = totals.calls,
                    .flops = whole_number(totals.flops),
                    .bytes = whole_number(totals.bytes),
                    .time_ns = totals.time,
                    .flops_per_second = per_second(totals.flops, totals.time),
                    .bytes_per_second = per_second(totals.bytes, totals.time),
                    .flops_per_byte = totals.bytes == 0 ? 0 : totals.flops / totals.bytes,
                    .peak_flops_per_second = peak_flops(key.device, key.precision),
                    .peak_bytes_per_second = peak_bandwidth(key.device),
                    .odd_size = unless_zero(key.odd_size)});
  }
  tables.emplace_back("efficiency", ranked(std::move(rows), &EfficiencyRow::time_ns));
  tables.emplace_back("model_flops", std::move(models));
}

}  // namespace tracewick::analysis::model
