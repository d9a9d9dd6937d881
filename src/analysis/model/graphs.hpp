#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/call_times.hpp"
#include "analysis/gpu/attribution.hpp"
#include "analysis/model/efficiency.hpp"

namespace tracewick::analysis::model {

/// One launch in the capture of a CUDA graph.
struct GraphNode {
  std::string kernel;  ///< Empty unless the trace names it, as HIP's do.
  std::string operator_, input_dims, input_types;  ///< Of the innermost operator.
  /// The innermost operator with a formula. Only its first node carries its FLOPs and bytes.
  ShapeKey shape;
  double flops = 0, bytes = 0;
  friend auto operator<=>(const GraphNode&, const GraphNode&) = default;
  TRACEWICK_FIELDS(kernel, operator_, input_dims, input_types, shape, flops, bytes)
};

/// All replays that ran the same work in the same order.
struct Replays {
  std::vector<std::string> kernels;
  std::vector<Nanos> times;
  std::int64_t count = 0;
  bool has_one_stream = true;
  std::string launching_operator;  ///< Has their time until `credit_replays`. May be empty.
  std::string device;
  TRACEWICK_FIELDS(kernels, times, count, has_one_stream, launching_operator, device)
};

struct GraphReplayRow {
  std::int64_t replays = 0, kernels = 0;
  Nanos gpu_ns = 0;
  bool has_capture = false;
  TRACEWICK_FIELDS(replays, kernels, gpu_ns, has_capture)
};

/// Gives replayed kernels to the operators that were captured, in this file or in another.
struct Graphs {
  std::map<std::vector<GraphNode>, std::int64_t> captures;  ///< And how often each was made.
  std::vector<Replays> replays;
  std::vector<GraphReplayRow> rows;
  TRACEWICK_FIELDS(captures, replays, rows)

  void add(const Input& input);
  /// Call this after all parts are joined, and before the three given analyses finish.
  void credit_replays(CallTimes& calls, gpu::Attribution& attribution, Efficiency& efficiency);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::model
