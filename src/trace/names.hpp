#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/fields.hpp"
#include "trace/meaning.hpp"

namespace tracewick::trace {

enum class Category : std::uint8_t {
  kFunction,  ///< Python, or C called from Python (then without a file).
  kOperator,
  kAnnotation,  ///< A named range. It need not nest with the calls around it.
  kDataWait,
  kGarbageCollection,
  kCompile,      ///< Stands on the stack for the compiler's own calls, which are folded away.
  kRuntimeCall,  ///< CUDA, HIP or another accelerator's run-time API, on the host.
  kDriverCall,
  kKernel,
  kMemcpy,
  kMemset,
  kDeviceSync,        ///< Drawn on a device, but not work.
  kDeviceAnnotation,  ///< Also drawn on a device, but not work.
  kOverhead,          ///< A profiler's own time.
  kCounter,           ///< One sample: no duration, and a value.
  kOther,
};

/// Kineto's spelling where it has one: `python_function`, `cpu_op`, `kernel`, ...
std::string_view label_of(Category category);
std::optional<Category> category_labelled(std::string_view label);

constexpr bool is_device_work(Category category) {
  return category == Category::kKernel || category == Category::kMemcpy ||
         category == Category::kMemset;
}

constexpr bool is_api_call(Category category) {
  return category == Category::kRuntimeCall || category == Category::kDriverCall;
}

struct Name {
  Category category = Category::kOther;
  std::string text;  ///< For a function: qualified, without its file.
  std::string file;
  std::uint32_t line = 0;
  std::string foreign_category;  ///< The producer's own word, for `kOther`.

  [[nodiscard]] std::string_view category_label() const {
    return foreign_category.empty() ? label_of(category) : foreign_category;
  }
  friend auto operator<=>(const Name&, const Name&) = default;
  TRACEWICK_FIELDS(category, text, file, line, foreign_category)
};

struct NameHash {
  std::size_t operator()(const Name& name) const;
};

using NameId = std::uint32_t;

/// Each distinct name once, as valid UTF-8. Ids count up from 0.
class Names {
 public:
  Names() = default;
  Names(Names&&) = default;
  Names& operator=(Names&&) = default;
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;
  ~Names() = default;

  NameId intern(Name name);
  const Name& operator[](NameId id) const { return *by_id_[id]; }
  [[nodiscard]] Category category(NameId id) const { return categories_[id]; }
  [[nodiscard]] Meaning meaning(NameId id) const { return meanings_[id]; }
  [[nodiscard]] Role role(NameId id) const { return meanings_[id].role; }
  [[nodiscard]] std::size_t size() const { return by_id_.size(); }

 private:
  std::unordered_map<Name, NameId, NameHash> ids_;
  std::vector<const Name*> by_id_;
  std::vector<Category> categories_;  // Kept separately, because it is read for every slice.
  std::vector<Meaning> meanings_;
};

}  // namespace tracewick::trace
