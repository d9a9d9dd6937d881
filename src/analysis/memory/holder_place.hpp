#pragma once

#include <span>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Where some blocks were allocated, and what they are for.
struct HolderPlace {
  trace::HolderCategory category{};
  Text name, file;
  Number line;
  Text module, operator_;
  friend auto operator<=>(const HolderPlace&, const HolderPlace&) = default;
  TRACEWICK_FIELDS(category, name, file, line, module, operator_)
};

inline HolderPlace place_of(const trace::Holder& holder, std::span<const trace::Name> names) {
  HolderPlace place{.category = holder.category};
  if (!holder.frames.empty()) {
    const auto [name, line] = holder.frames.back();
    place.name = names[name].text;
    place.file = names[name].file;
    place.line = line != 0 ? line : names[name].line;
  }
  if (holder.module && meaning_of(names[*holder.module]).role == trace::Role::kModule)
    place.module = module_name(names[*holder.module]);
  if (holder.operation) place.operator_ = names[*holder.operation].text;
  return place;
}

}  // namespace tracewick::analysis
