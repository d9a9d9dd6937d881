#include "analysis/model/graphs.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <ranges>
#include <tuple>

#include "analysis/gpu/explanation.hpp"
#include "analysis/model/scans.hpp"
#include "trace/join.hpp"
#include "trace/symbols.hpp"

namespace tracewick::analysis::model {
namespace {

using Capture = std::vector<GraphNode>;

/// Looks at all threads, since autograd's threads add to a capture too.
std::vector<Interval> capture_times(const Input& input) {
  const trace::Names& names = input.part.names;
  std::vector<Interval> times;
  bool has_any = false;
  for (trace::NameId id = 0; id < input.host.by_name.size(); ++id)
    has_any = has_any ||
              (names.role(id) == trace::Role::kBeginCapture && input.host.by_name[id].calls != 0);
  if (!has_any) return times;
  for (const trace::Track* const track : threads_of(input.process)) {
    std::optional<Nanos> start;
    input.part.for_each_slice(*track, [&](const trace::Slice& slice) {
      if (!is_api_call(names.category(slice.name))) return;
      if (names.role(slice.name) == trace::Role::kBeginCapture) start = slice.start;
      if (names.role(slice.name) != trace::Role::kEndCapture || !start) return;
      times.push_back({*start, slice.start});
      start.reset();
    });
  }
  std::ranges::sort(times, {}, &Interval::start);
  return times;
}

struct OpenOperator {
  trace::Slice slice;
  bool has_nodes = false;
};

GraphNode node_for(const trace::Part& part, const trace::Slice& launch,
                   std::vector<OpenOperator>& stack) {
  const auto text = [&part](const trace::Slice& slice, std::string_view key) {
    return std::string(part.details.text(slice.detail, key).value_or(""));
  };
  GraphNode node{.kernel = trace::demangled(text(launch, trace::argument::kKernel))};
  if (stack.empty()) return node;
  node.operator_ = part.names[stack.back().slice.name].text;
  node.input_dims = text(stack.back().slice, trace::argument::kInputDims);
  node.input_types = text(stack.back().slice, trace::argument::kInputTypes);
  OpenOperator* counted = nullptr;
  trace::OperatorWork work;
  for (OpenOperator& one : stack) {
    const auto own =
        trace::work_of(part.names[one.slice.name].text, part.details, one.slice.detail);
    if (own && (counted == nullptr || own->flops > 0))
      std::tie(counted, work) = std::pair(&one, *own);
  }
  if (counted == nullptr) return node;
  node.shape = key_of(part, counted->slice, work, true);
  if (!std::exchange(counted->has_nodes, true))
    std::tie(node.flops, node.bytes) = std::tie(work.flops, work.bytes);
  return node;
}

std::vector<Capture> captures_of(const Input& input) {
  const trace::Part& part = input.part;
  const std::vector<Interval> times = capture_times(input);
  std::vector<std::multimap<Nanos, GraphNode>> nodes(times.size());
  for (const trace::Track* const track :
       times.empty() ? std::vector<const trace::Track*>() : threads_of(input.process)) {
    std::vector<OpenOperator> stack;
    Nanos launching_until = trace::kAllTime.start;
    auto time = times.begin();
    part.for_each_slice(*track, [&](const trace::Slice& slice) {
      while (time != times.end() && time->end <= slice.start) ++time;
      if (time == times.end() || slice.start < time->start || slice.has(trace::flag::kInstant))
        return;
      while (!stack.empty() && stack.back().slice.end <= slice.start) stack.pop_back();
      if (part.names.category(slice.name) == trace::Category::kOperator) stack.push_back({slice});
      // A run-time call may make a driver call.
      if (slice.start < launching_until || !adds_to_graph(part.names[slice.name])) return;
      launching_until = slice.end;
      nodes[time - times.begin()].emplace(slice.start, node_for(part, slice, stack));
    });
  }
  std::vector<Capture> captures(nodes.size());
  for (std::size_t at = 0; at < nodes.size(); ++at)
    std::ranges::move(std::views::values(nodes[at]), std::back_inserter(captures[at]));
  return captures;
}

std::vector<Replays> replays_of(const Input& input) {
  using trace::gpu::Work;
  const gpu::Timeline& timeline = input.gpu->timeline;
  const trace::Names& names = input.part.names;
  std::map<std::uint32_t, std::vector<const Work*>> by_launch;
  for (const trace::gpu::Device& device : timeline.work.devices) {
    for (const Work* const item : device.work) {
      const trace::gpu::Launch* const launch = timeline.launches.of(*item);
      if (launch != nullptr && names.role(launch->name) == trace::Role::kGraphLaunch)
        by_launch[item->launch].push_back(item);
    }
  }
  std::map<std::vector<trace::NameId>, Replays> alike;
  for (const auto& [launch, work] : by_launch) {
    const trace::NameId launcher = timeline.launches.list[launch].innermost_operator;
    std::vector<trace::NameId> key{launcher};
    for (const Work* const item : work) key.push_back(item->name);
    Replays& own = alike[key];
    if (own.count++ == 0) {
      for (const Work* const item : work)
        own.kernels.push_back(
            names.category(item->name) == trace::Category::kKernel ? names[item->name].text : "");
      own.times.resize(work.size());
      if (launcher != trace::gpu::kNone) own.launching_operator = names[launcher].text;
      own.device = device_of(input.process, true);
    }
    for (std::size_t at = 0; at < work.size(); ++at) {
      own.times[at] += timeline.work.streams[work[at]->stream].own_time(*work[at]);
      own.has_one_stream = own.has_one_stream && work[at]->stream == work[0]->stream;
    }
  }
  std::vector<Replays> all;
  std::ranges::move(std::views::values(alike), std::back_inserter(all));
  return all;
}

/// Returns each kernel's node, or nothing if the capture is of another graph. Kernels of one name
/// keep their order. Unnamed nodes are matched by order alone, which needs a single stream.
Capture in_order_of(const Replays& replays, const Capture& capture) {
  if (capture.size() != replays.kernels.size()) return {};
  if (std::ranges::all_of(capture, [](const GraphNode& node) { return node.kernel.empty(); }))
    return replays.has_one_stream ? capture : Capture();
  std::map<std::string_view, std::deque<const GraphNode*>> by_kernel;
  for (const GraphNode& node : capture) by_kernel[node.kernel].push_back(&node);
  Capture ordered;
  for (const std::string& kernel : replays.kernels) {
    std::deque<const GraphNode*>& left = by_kernel[kernel];
    if (left.empty()) return {};
    ordered.push_back(*left.front());
    left.pop_front();
  }
  return ordered;
}

/// Graphs for several batch sizes may all fit. Then only what they agree on is known.
Capture agreed_nodes(const Replays& replays, const std::map<Capture, std::int64_t>& captures) {
  Capture agreed;
  for (const auto& [capture, count] : captures) {
    const Capture nodes = in_order_of(replays, capture);
    if (agreed.empty()) agreed = nodes;
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      if (nodes[at].operator_ != agreed[at].operator_) return {};
      if (nodes[at] != agreed[at]) agreed[at] = {.operator_ = nodes[at].operator_};
    }
  }
  return agreed;
}

}  // namespace

void Graphs::add(const Input& input) {
  if (input.model != nullptr) {
    for (Capture& capture : captures_of(input)) ++captures[std::move(capture)];
  }
  if (input.gpu != nullptr) std::ranges::move(replays_of(input), std::back_inserter(replays));
}

void Graphs::credit_replays(CallTimes& calls, gpu::Attribution& attribution,
                            Efficiency& efficiency) {
  const auto gpu_time_of = [&calls](const std::string& name) -> Nanos& {
    return calls.by_name[{trace::Category::kOperator, name}].gpu;
  };
  for (const Replays& one : replays) {
    const Capture nodes = agreed_nodes(one, captures);
    rows.push_back({one.count, std::ssize(one.kernels),
                    std::reduce(one.times.begin(), one.times.end()), !nodes.empty()});
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      const GraphNode& node = nodes[at];
      const Nanos time = one.times[at];
      if (node.operator_.empty()) continue;
      gpu_time_of(node.operator_) += time;
      if (!one.launching_operator.empty()) gpu_time_of(one.launching_operator) -= time;
      if (!node.input_dims.empty())
        attribution.shapes[{node.operator_, node.input_dims, node.input_types}] += time;
      if (node.shape.operator_.empty()) continue;
      ShapeKey key = node.shape;
      key.device = one.device;
      if (key.precision == "fp32" && trace::uses_tf32({trace::Category::kKernel, one.kernels[at]}))
        key.precision = "tf32";
      const auto count = static_cast<double>(one.count);
      ShapeTotals more{node.bytes > 0 ? one.count : 0, count * node.flops, count * node.bytes,
                       time};
      trace::join(efficiency.shapes[key], more);
    }
  }
}

void Graphs::finish(Tables& tables) {
  tables.emplace_back("graph_replays", ranked(std::move(rows), &GraphReplayRow::gpu_ns));
}

}  // namespace tracewick::analysis::model
