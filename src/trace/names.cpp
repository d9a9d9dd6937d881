#include "trace/names.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "trace/text.hpp"

namespace tracewick::trace {
namespace {

constexpr auto kLabels = std::to_array<std::string_view>(
    {"python_function", "cpu_op", "user_annotation", "data_wait", "gc", "compile", "cuda_runtime",
     "cuda_driver", "kernel", "gpu_memcpy", "gpu_memset", "cuda_sync", "gpu_user_annotation",
     "overhead", "counter", "other"});
static_assert(kLabels.size() == static_cast<std::size_t>(Category::kOther) + 1);

}  // namespace

std::string_view label_of(Category category) { return kLabels[static_cast<std::size_t>(category)]; }

std::optional<Category> category_labelled(std::string_view label) {
  const auto* found = std::ranges::find(kLabels, label);
  if (found == kLabels.end()) return std::nullopt;
  return static_cast<Category>(found - kLabels.begin());
}

std::size_t NameHash::operator()(const Name& name) const {
  const std::hash<std::string> hash;
  return (((hash(name.text) * 31) + hash(name.file)) * 31) + name.line;
}

NameId Names::intern(Name name) {
  name.text = valid_utf8(name.text);
  name.file = valid_utf8(name.file);
  name.foreign_category = valid_utf8(name.foreign_category);
  const auto [entry, added] = ids_.try_emplace(std::move(name), static_cast<NameId>(size()));
  if (added) {
    by_id_.push_back(&entry->first);
    categories_.push_back(entry->first.category);
    meanings_.push_back(meaning_of(entry->first));
  }
  return entry->second;
}

}  // namespace tracewick::trace
