#include "readers/torch_trace/guards.hpp"

#include <utility>

#include "readers/torch_trace/text_parts.hpp"

namespace tracewick::readers::torch_trace {
namespace {

/// Takes the text up to the mark from `rest`, and the mark with it.
std::string_view take_until(std::string_view& rest, std::string_view mark) {
  const std::string_view taken = before(rest, mark);
  rest = mentions(rest, mark) ? behind(rest, mark) : "";
  return taken;
}

/// Spells a guard as later releases quote a failed one: without its comment, and `x` for `L['x']`.
std::string as_quoted(std::string_view guard) {
  std::string_view rest = trimmed(before(guard, "#"));
  std::string text;
  while (!rest.empty()) {
    text += take_until(rest, "L['");
    text += take_until(rest, "']");
  }
  return text;
}

std::string last_step_of(std::string_view source) {
  const std::size_t at = source.find_last_of(".[");
  return std::string(at == kNowhere ? source : source.substr(at));
}

/// `size at index 1` for `tensor 'x' size mismatch at index 1. expected 2, actual 3`.
std::string kind_of_failure(std::string_view failed) {
  if (!failed.starts_with("tensor '")) return std::string(failed);
  const std::string_view property = before(failed, " mismatch");
  return std::string(property.substr(property.rfind(' ') + 1)) +
         std::string(before(behind(failed, " mismatch"), "."));
}

}  // namespace

Guards::Guards(std::string_view tree) {
  while (!tree.empty()) {
    const std::string_view line = take_until(tree, "\n");
    const std::string_view guard = trimmed(before(behind(line, ": "), " # "));
    if (line.starts_with("+- LAMBDA_GUARD: ")) {
      bounds_.insert(as_quoted(guard));
    } else {
      add(guard);
    }
  }
}

void Guards::add(std::string_view guard) {
  if (guard.starts_with("check_tensor(")) return add_tensor(behind(guard, "("));
  std::string_view source;
  std::string_view value;
  const bool is_of_type = guard.starts_with("___check_type_id(");
  const bool is_of_length = guard.starts_with("len(");
  if (is_of_type || guard.starts_with("___check_obj_id(")) {
    value = behind(guard, "(");
    source = take_until(value, ", ");
  } else {
    value = is_of_length ? behind(guard, "(") : guard;
    source =
        take_until(value, is_of_length ? ") == " : (mentions(guard, " == ") ? " == " : " is "));
  }
  if (value.empty() || !(source.starts_with("L[") || source.starts_with("G["))) return;
  const bool is_open = is_of_type || value == "not None";
  Demand demand{last_step_of(source), std::string(value), is_open, as_quoted(guard)};
  const auto [entry, added] =
      demands_.try_emplace(std::string(source) + (is_of_length ? " length" : ""), demand);
  if (!added && !is_open) entry->second = std::move(demand);
}

/// `L['x'], Tensor, KEYS, torch.float32, device=None, requires_grad=False, size=[None, 4], ...`
void Guards::add_tensor(std::string_view arguments) {
  const std::string source(before(arguments, ", "));
  demands_[source] = {last_step_of(source), "a tensor"};
  const auto demand = [&](const std::string& kind, std::string_view value) {
    demands_[source + " " + kind] = {kind, std::string(value), value == "None"};
  };
  demand("dtype", before(behind(arguments, ", torch."), ","));
  demand("requires_grad", before(behind(arguments, "requires_grad="), ","));
  std::string_view sizes = before(behind(arguments, "size=["), "]");
  std::size_t rank = 0;
  while (!sizes.empty()) demand("size at index " + std::to_string(rank++), take_until(sizes, ", "));
  demand("rank", std::to_string(rank));
}

std::size_t Guards::distance(const Guards* later, std::string_view failure) const {
  const std::string failed = as_quoted(failure);
  if (bounds_.contains(failed)) return 0;  // Bounds are checked last, so all else passed.
  if (later == nullptr) return 1;
  std::set<std::string> kinds;
  bool is_counted = false;
  for (const auto& [subject, demand] : demands_) {
    const auto other = later->demands_.find(subject);
    if (other == later->demands_.end() || other->second.value == demand.value) continue;
    if (demand.is_open && !other->second.is_open) continue;
    kinds.insert(demand.kind);
    is_counted = is_counted || demand.guard == failed;
  }
  if (!is_counted) kinds.insert(kind_of_failure(failed));
  return kinds.size();
}

}  // namespace tracewick::readers::torch_trace
