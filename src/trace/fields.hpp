#pragma once

#include <algorithm>
#include <string_view>
#include <tuple>

/// Lists a type's fields by name, for packing, joining and tables. It goes among the public
/// members. A list that lacks a field, or misspells one, does not compile.
// clang-format off
#define TRACEWICK_FIELDS(...)                                           \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__;         \
  void with_fields(const auto& visit) { visit(__VA_ARGS__); }           \
  void with_fields(const auto& visit) const { visit(__VA_ARGS__); }     \
  _Pragma("GCC diagnostic push")                                        \
  _Pragma("GCC diagnostic ignored \"-Wshadow\"")                        \
  void lists_every_field() const { [[maybe_unused]] const auto& [__VA_ARGS__] = *this; } \
  _Pragma("GCC diagnostic pop")
// clang-format on

namespace tracewick::trace {

template <typename Value>
concept HasFields = requires { Value::kFieldNames; };

template <typename Value, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <typename Value>
concept Tuple = requires { sizeof(std::tuple_size<Value>); };
template <typename Value>
concept Map = requires { typename Value::mapped_type; };

/// Takes the first name off a `kFieldNames`. A keyword such as `class` is spelled `class_` there.
constexpr std::string_view take_field_name(std::string_view& names) {
  std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(names.size(), name.size() + 2));
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

}  // namespace tracewick::trace
