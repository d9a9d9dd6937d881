#include "readers/imported/draft.hpp"

#include <utility>

namespace tracewick::readers::imported {

using trace::Category;

std::size_t bytes_of(const trace::Arguments& arguments) {
  constexpr std::size_t kTableBytes = 200;
  std::size_t bytes = kTableBytes;
  for (const trace::Argument& argument : arguments)
    bytes += sizeof argument + argument.key.size() + argument.value.size();
  return bytes;
}

LaneId Draft::lane(const LaneKey& key) {
  const auto [entry, added] = lane_ids_.try_emplace(key);
  if (added) {
    entry->second = rows->add_lane(key.order);
    lanes.push_back({key});
  }
  return entry->second;
}

trace::NameId Draft::intern(trace::Name name) {
  const trace::NameId id = names.intern(std::move(name));
  if (id < roles_.size()) return id;
  const Category category = names.category(id);
  Role role = Role::kNone;
  if (category == Category::kFunction || category == Category::kOperator) role = Role::kCall;
  if (is_api_call(category)) role = Role::kApiCall;
  if (names.role(id) == trace::Role::kStep || names.role(id) == trace::Role::kOptimizerStep)
    role = Role::kStep;
  if (category == Category::kAnnotation && trace::annotated_engine_step(names[id].text))
    role = Role::kStep;
  roles_.push_back(role);
  return id;
}

void Draft::mark_step(Lane& lane, const trace::Slice& slice) const {
  if (names.role(slice.name) == trace::Role::kNone) {
    return lane.step_marks.push_back({.source = trace::StepSource::kEngine,
                                      .tid = lane.key.tid,
                                      .series = slice.name,
                                      .time = slice.interval()});
  }
  const std::optional<std::int64_t> number = trace::profiler_step_number(names[slice.name].text);
  lane.step_marks.push_back(
      {.source = number ? trace::StepSource::kProfilerStep : trace::StepSource::kOptimizer,
       .tid = lane.key.tid,
       .series = number ? 0 : slice.name,
       .number = number.value_or(0),
       .time = slice.interval()});
}

}  // namespace tracewick::readers::imported
