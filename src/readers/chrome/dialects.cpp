#include "readers/chrome/dialects.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "readers/json/scalars.hpp"
#include "trace/symbols.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::chrome {
namespace {

using trace::Category;
constexpr std::size_t kNowhere = std::string::npos;

constexpr auto kOtherSpellings = std::to_array<std::pair<std::string_view, Category>>({
    {"operator", Category::kOperator},
    {"runtime", Category::kRuntimeCall},
    {"memcpy", Category::kMemcpy},
    {"memset", Category::kMemset},
    {"fee", Category::kFunction},
    {"hip_runtime", Category::kRuntimeCall},
    {"mtia_runtime", Category::kRuntimeCall},
    {"xpu_runtime", Category::kRuntimeCall},
    {"xpu_driver", Category::kDriverCall},
    {"privateuse1_runtime", Category::kRuntimeCall},
    {"privateuse1_driver", Category::kDriverCall},
});

Category category_of(std::string_view label) {
  const std::string lower = trace::lower_case(label);
  for (const auto& [spelling, category] : kOtherSpellings) {
    if (spelling == lower) return category;
  }
  const Category category = trace::category_labelled(lower).value_or(Category::kOther);
  return category == Category::kCounter ? Category::kOther : category;
}

std::optional<std::uint32_t> line_number(std::string_view digits) {
  const std::optional<std::int64_t> line = json::to_integer(digits);
  if (!line) return std::nullopt;
  return static_cast<std::uint32_t>(std::max<std::int64_t>(0, *line));
}

/// `file(line): function`
bool split_kineto_frame(trace::Name& name) {
  const std::string_view text = name.text;
  for (std::size_t close = text.find("): "); close != kNowhere;
       close = text.find("): ", close + 1)) {
    const std::size_t open = text.find_last_not_of("-0123456789", close - 1);
    if (open == kNowhere || text[open] != '(') continue;
    if (const auto line = line_number(text.substr(open + 1, close - open - 1))) {
      name.line = *line;
      name.file = text.substr(0, open);
      name.text.erase(0, close + 3);
      return true;
    }
  }
  return false;
}

/// `function (file:line)`
void split_viztracer_frame(trace::Name& name) {
  const std::string_view text = name.text;
  const std::size_t open = text.find(" (");
  const std::size_t colon = text.rfind(':');
  if (!text.ends_with(')') || open == kNowhere || colon == kNowhere || colon < open) return;
  if (const auto line = line_number(text.substr(colon + 1, text.size() - colon - 2))) {
    name.line = *line;
    name.file = text.substr(open + 2, colon - open - 2);
    name.text.erase(open);
  }
}

/// `<built-in method append of list object at 0x7f12>` is one function for all lists.
void strip_address(std::string& text) {
  const std::size_t at = text.rfind(" at 0x");
  if (at != kNowhere && text.starts_with('<') && text.ends_with('>')) {
    text.erase(at, text.size() - 1 - at);
  }
}

/// Before `user_annotation` existed, torch's own ranges counted as operators.
bool is_torch_range(std::string_view text) {
  return text.starts_with("ProfilerStep#") || text.starts_with("Optimizer.") ||
         text.starts_with("enumerate(DataLoader)") || text.starts_with("nccl:") ||
         text.starts_with("gloo:") || text == "DistributedDataParallel.forward";
}

}  // namespace

trace::Name name_of(const std::string& category, std::string text) {
  trace::Name name{.category = category_of(category), .text = std::move(text)};
  if (name.category == Category::kOther && category != label_of(Category::kOther)) {
    name.foreign_category = category;
  } else if (name.category == Category::kOperator && is_torch_range(name.text)) {
    name.category = Category::kAnnotation;
  } else if (name.category == Category::kFunction) {
    if (!split_kineto_frame(name)) split_viztracer_frame(name);
    strip_address(name.text);
  } else if (name.category == Category::kKernel) {
    name.text = trace::demangled(std::move(name.text));
  }
  return name;
}

bool is_on_device(const trace::Name& name) {
  return trace::is_device_work(name.category) || name.category == Category::kDeviceSync ||
         name.category == Category::kDeviceAnnotation ||
         name.foreign_category == "mtia_ccp_events" ||
         name.foreign_category == "cuda_profiler_range";
}

bool writes_children_first(std::string_view category) {
  return trace::lower_case(category) == "fee";
}

bool marks_profiler_window(const trace::Name& name) {
  return name.foreign_category == "Trace" || name.text.starts_with("Iteration Start: ") ||
         name.text == "Record Window End";
}

bool names_a_device(std::string_view label) {
  const std::size_t digits = label.find_last_not_of("0123456789") + 1;
  if (digits == label.size()) return false;
  std::string_view kind = label.substr(0, digits);
  if (kind.ends_with(' ')) kind.remove_suffix(1);
  return kind == "GPU" || kind == "MTIA" || kind == "XPU" || kind == "NPU" || kind == "AIU";
}

}  // namespace tracewick::readers::chrome
