#include "readers/json/value.hpp"

#include <algorithm>

#include "readers/json/cursor.hpp"

namespace tracewick::readers::json {

Value::Value(std::string_view raw) {
  thread_local Tokenizer tokenizer;
  Cursor cursor = tokenizer.tokens(raw);
  const auto add = [&](std::string_view key = {}) { children_.emplace_back(key, cursor.value()); };
  if (cursor.peek() == '[') {
    cursor.elements(add);
  } else {
    cursor.members(add);
  }
  is_sound_ = !cursor.failed() && cursor.at_end();
}

std::string_view Value::raw(std::string_view key) const {
  const auto child = std::ranges::find(children_, key, &Child::first);
  return child == children_.end() ? std::string_view() : child->second;
}

std::vector<Value> Value::list(std::string_view key) const {
  const Value array = (*this)[key];
  std::vector<Value> elements;
  elements.reserve(array.children_.size());
  for (const Child& child : array.children_) elements.emplace_back(child.second);
  return elements;
}

}  // namespace tracewick::readers::json
