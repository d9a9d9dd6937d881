#include "sources/cpython/graph_steps.hpp"

#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/api.h"
#include "sources/cpython/exclusive.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/own_memory.hpp"
#include "sources/cpython/step_end.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython {
namespace {

/// The optimisers that step in each graph. A capture clears the entry, since the graph may have a
/// dead graph's address.
std::unordered_map<Address, std::vector<std::uint64_t>>& series_by_graph() {
  static auto& all = *new std::unordered_map<Address, std::vector<std::uint64_t>>;
  return all;
}

thread_local Address graph_in_capture = 0;

Address running_graph() {
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr || code_of(frame)->co_argcount == 0) return 0;
  const Reference graph = variable_at(frame, 0);
  const auto address = reinterpret_cast<Address>(graph.get());
  return address;
}

void begin_capture(bool raised) {
  graph_in_capture = raised ? 0 : running_graph();
  const Exclusive exclusive;
  series_by_graph().erase(graph_in_capture);
}

void end_replay(bool raised) {
  const Address graph = running_graph();
  std::vector<std::uint64_t> all_series;
  {
    const Exclusive exclusive;
    const auto found = series_by_graph().find(graph);
    if (raised || found == series_by_graph().end()) return;
    all_series = found->second;
  }
  before_step_end();
  const std::uint64_t backward_ticks = tw_ticks();
  for (const std::uint64_t series : all_series)
    tw_end_step(TW_STEP_OPTIMIZER, series, backward_ticks, TW_KIN_UNKNOWN);
}

}  // namespace

void watch_graphs() {
  constexpr std::string_view kGraphs = "/torch/cuda/graphs.py";
  declare_watch(kGraphs, "capture_begin").native = {.leave = begin_capture};
  declare_watch(kGraphs, "capture_end").native = {[] { graph_in_capture = 0; }};
  declare_watch(kGraphs, "replay").native = {.leave = end_replay};
}

bool leave_step_to_graph(std::uint64_t series) {
  if (graph_in_capture == 0) return false;
  const Exclusive exclusive;
  series_by_graph()[graph_in_capture].push_back(series);
  return true;
}

}  // namespace tracewick::cpython
