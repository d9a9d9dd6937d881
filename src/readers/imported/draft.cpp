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

RawTrackId Draft::raw_track(const RawTrackKey& key) {
  const auto [entry, added] = raw_track_ids_.try_emplace(key);
  if (added) {
    entry->second = rows->add_raw_track(key.order);
    raw_tracks.push_back({key});
  }
  return entry->second;
}

trace::NameId Draft::intern(trace::Name name) {
  const trace::NameId id = names.intern(std::move(name));
  if (id < kinds_.size()) return id;
  const Category category = names.category(id);
  NameKind kind = NameKind::kNone;
  if (category == Category::kFunction || category == Category::kOperator) kind = NameKind::kCall;
  if (is_api_call(category)) kind = NameKind::kApiCall;
  if (names.role(id) == trace::Role::kStep || names.role(id) == trace::Role::kOptimizerStep)
    kind = NameKind::kStep;
  if (category == Category::kAnnotation && trace::annotated_engine_step(names[id].text))
    kind = NameKind::kStep;
  kinds_.push_back(kind);
  return id;
}

void Draft::mark_step(RawTrack& raw_track, const trace::Slice& slice) const {
  if (names.role(slice.name) == trace::Role::kNone) {
    return raw_track.step_marks.push_back({.source = trace::StepSource::kEngine,
                                           .tid = raw_track.key.tid,
                                           .series = slice.name,
                                           .time = slice.interval()});
  }
  const std::optional<std::int64_t> number = trace::profiler_step_number(names[slice.name].text);
  raw_track.step_marks.push_back(
      {.source = number ? trace::StepSource::kProfilerStep : trace::StepSource::kOptimizer,
       .tid = raw_track.key.tid,
       .series = number ? 0 : slice.name,
       .number = number.value_or(0),
       .time = slice.interval()});
}

}  // namespace tracewick::readers::imported
