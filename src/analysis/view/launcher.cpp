#include "analysis/view/launcher.hpp"

#include <algorithm>
#include <map>

#include "trace/operator_work.hpp"

namespace tracewick::analysis::view {
namespace {

/// Innermost first.
std::vector<Found> callers_of(const Index& index, const Found& found) {
  const Lane& lane = *index.lanes()[found.place.lane].lane;
  std::vector<Found> callers;
  Block::Slices buffer;
  for (std::size_t row = found.place.row; row-- > 0;) {
    for (const Block& block : blocks_in(lane.rows[row], {found.slice.start, found.slice.start})) {
      for (const trace::Slice& slice : index.unpack(lane, block, buffer)) {
        if (slice.start <= found.slice.start && found.slice.start < slice.end)
          callers.push_back({{slice.start, found.place.lane, row}, slice});
      }
    }
  }
  return callers;
}

bool is_backward(const Index& index, const Found& found) {
  return index.names().role(found.slice.name) == trace::Role::kBackward;
}

/// Operators share a sequence number until one creates a node, so the last one is the creator.
std::optional<Found> forward_of(const Index& index, const Found& node) {
  std::optional<Found> last;
  for (const Found& other : sharing_link(index, node, LaneKind::kThread)) {
    const bool is_operator = index.names().category(other.slice.name) == trace::Category::kOperator;
    if (is_operator && !is_backward(index, other) && other.slice.start < node.slice.start)
      last = other;
  }
  return last;
}

/// The calls of the GPU's API within an operator, by their links.
std::map<std::uint64_t, Found> calls_within(const Index& index, const Found& op) {
  const Lane& lane = *index.lanes()[op.place.lane].lane;
  std::map<std::uint64_t, Found> calls;
  Block::Slices buffer;
  for (std::size_t row = op.place.row + 1; row < lane.rows.size(); ++row) {
    for (const Block& block : blocks_in(lane.rows[row], op.slice.interval())) {
      for (const trace::Slice& call : index.unpack(lane, block, buffer)) {
        const bool is_inside = call.start >= op.slice.start && call.start < op.slice.end;
        if (is_inside && is_api_call(index.names().category(call.name)))
          calls.try_emplace(call.link, Found{{call.start, op.place.lane, row}, call});
      }
    }
  }
  return calls;
}

/// Returns nothing for an operator with very many launches.
std::vector<trace::Slice> kernels_of(const Index& index, const Found& op) {
  constexpr std::size_t kMostCalls = 256;
  const std::map<std::uint64_t, Found> calls = calls_within(index, op);
  std::vector<trace::Slice> kernels;
  if (calls.size() > kMostCalls) return kernels;
  for (const auto& [link, call] : calls) {
    for (const Found& work : linked_to(index, call)) {
      if (index.names().category(work.slice.name) == trace::Category::kKernel)
        kernels.push_back(work.slice);
    }
  }
  return kernels;
}

/// One call of the same operator on the same thread for each of its shapes.
std::map<trace::DetailId, Found> calls_with_shapes(const Index& index, const Found& op) {
  const Lane& lane = *index.lanes()[op.place.lane].lane;
  std::map<trace::DetailId, Found> calls;
  Block::Slices buffer;
  for (std::size_t row = 0; row < lane.rows.size(); ++row) {
    for (const Block& block : lane.rows[row]) {
      if (!block.has_details() || (block.name_bits & Block::bit_of(op.slice.name)) == 0) continue;
      for (const trace::Slice& call : index.unpack(lane, block, buffer)) {
        if (call.name == op.slice.name && call.detail != trace::kNoDetail)
          calls.try_emplace(call.detail, Found{{call.start, op.place.lane, row}, call});
      }
    }
  }
  return calls;
}

trace::Nanos time_of(const std::vector<trace::Slice>& kernels) {
  trace::Nanos time = 0;
  for (const trace::Slice& kernel : kernels) time += kernel.end - kernel.start;
  return time;
}

std::string_view shapes_in(const Index& index, trace::DetailId detail) {
  return index.details().text(detail, trace::argument::kInputDims).value_or("");
}

/// A recording has shapes in only a few steps. Returns those of the operator's calls that ran the
/// same kernels, on the same grids and for about as long, if they all agree.
trace::DetailId shapes_of_like_calls(const Index& index, const Found& op) {
  constexpr std::size_t kMostShapes = 200;
  constexpr double kSameTime = 0.25;
  const std::vector<trace::Slice> own = kernels_of(index, op);
  const auto is_like = [&](const std::vector<trace::Slice>& other) {
    const auto launch = [](const trace::Slice& kernel) {
      return std::pair(kernel.name, kernel.detail);
    };
    return std::ranges::equal(own, other, {}, launch, launch) &&
           static_cast<double>(std::abs(time_of(other) - time_of(own))) <
               kSameTime * static_cast<double>(time_of(own));
  };
  const std::map<trace::DetailId, Found> calls = calls_with_shapes(index, op);
  trace::DetailId found = trace::kNoDetail;
  if (calls.size() > kMostShapes) return found;
  for (const auto& [detail, call] : calls) {
    if (!is_like(kernels_of(index, call))) continue;
    if (found != trace::kNoDetail && shapes_in(index, found) != shapes_in(index, detail))
      return trace::kNoDetail;
    found = detail;
  }
  return found;
}

void add_work(const Index& index, const Found& op, Launcher& into) {
  trace::DetailId detail = op.slice.detail;
  if (shapes_in(index, detail).empty()) detail = shapes_of_like_calls(index, op);
  into.shapes = shapes_in(index, detail);
  into.is_of_like_call = !into.shapes.empty() && detail != op.slice.detail;
  const std::optional<trace::OperatorWork> work =
      trace::work_of(index.names()[op.slice.name].text, index.details(), detail);
  const std::vector<trace::Slice> kernels = kernels_of(index, op);
  const double seconds = static_cast<double>(time_of(kernels)) / 1e9;
  if (!work || seconds == 0) return;
  into.kernels = kernels.size();
  if (work->flops > 0) into.flops_per_second = work->flops / seconds;
  if (work->bytes > 0) into.bytes_per_second = work->bytes / seconds;
}

void add_python(const Index& index, const std::vector<Found>& callers, Launcher& into) {
  for (const Found& caller : callers) {
    const trace::Meaning meaning = index.names().meaning(caller.slice.name);
    if (!into.function && meaning.is_users()) into.function = caller;
    if (!into.module.empty()) continue;
    into.module =
        meaning.role == trace::Role::kModule
            ? module_name(index.names()[caller.slice.name])
            : index.details().text(caller.slice.detail, trace::argument::kModule).value_or("");
  }
}

}  // namespace

Launcher launcher_of(const Index& index, const Found& launch) {
  Launcher launcher;
  const std::vector<Found> callers = callers_of(index, launch);
  bool has_formula = false;
  for (const Found& caller : callers) {
    const trace::Name& name = index.names()[caller.slice.name];
    if (name.category != trace::Category::kOperator) continue;
    if (!launcher.forward && caller.slice.link != 0 && is_backward(index, caller))
      launcher.forward = forward_of(index, caller);
    if (has_formula) continue;
    has_formula = trace::kind_of_operator(name.text).has_value();
    if (has_formula || !launcher.op) launcher.op = caller;
  }
  if (launcher.op) add_work(index, *launcher.op, launcher);
  if (launcher.forward) add_python(index, callers_of(index, *launcher.forward), launcher);
  add_python(index, callers, launcher);
  return launcher;
}

}  // namespace tracewick::analysis::view
