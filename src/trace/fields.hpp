#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

namespace tracewick::trace {

/// Calls `visit` with all the fields of a value. Those of an aggregate are counted here. A class
/// with private ones makes this a friend and states `kFields`; a wrong number does not compile.
struct Fields {
  template <typename Value, typename Visit>
  static void of(Value& value, const Visit& visit) {  // NOLINT(readability-function-*)
    constexpr std::size_t kCount = count<std::remove_const_t<Value>>();
    // clang-format off
    if constexpr (kCount == 1) { auto& [a] = value; visit(a); }
    else if constexpr (kCount == 2) { auto& [a, b] = value; visit(a, b); }
    else if constexpr (kCount == 3) { auto& [a, b, c] = value; visit(a, b, c); }
    else if constexpr (kCount == 4) { auto& [a, b, c, d] = value; visit(a, b, c, d); }
    else if constexpr (kCount == 5) { auto& [a, b, c, d, e] = value; visit(a, b, c, d, e); }
    else if constexpr (kCount == 6) { auto& [a, b, c, d, e, f] = value; visit(a, b, c, d, e, f); }
    else if constexpr (kCount == 7) {
      auto& [a, b, c, d, e, f, g] = value;
      visit(a, b, c, d, e, f, g); }
    else if constexpr (kCount == 8) {
      auto& [a, b, c, d, e, f, g, h] = value;
      visit(a, b, c, d, e, f, g, h); }
    else if constexpr (kCount == 9) {
      auto& [a, b, c, d, e, f, g, h, i] = value;
      visit(a, b, c, d, e, f, g, h, i); }
    else if constexpr (kCount == 10) {
      auto& [a, b, c, d, e, f, g, h, i, j] = value;
      visit(a, b, c, d, e, f, g, h, i, j); }
    else if constexpr (kCount == 11) {
      auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k); }
    else if constexpr (kCount == 12) {
      auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k, l); }
    else if constexpr (kCount == 13) {
      auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k, l, m); }
    else if constexpr (kCount == 14) {
      auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k, l, m, n); }
    else if constexpr (kCount == 15) {
      auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o); }
    else if constexpr (kCount == 16) {
      auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = value;
      visit(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p); }
    else { static_assert(sizeof(Value) == 0, "add a case for this number of fields"); }
    // clang-format on
  }

 private:
  struct Anything {
    template <typename Field>
    operator Field() const;  // NOLINT(google-explicit-constructor)
  };

  template <typename Value, typename... Given>
  static constexpr std::size_t count() {
    if constexpr (!std::is_aggregate_v<Value>) {
      return Value::kFields;
    } else if constexpr (requires { Value{Given{}..., Anything{}}; }) {
      return count<Value, Given..., Anything>();
    } else {
      return sizeof...(Given);
    }
  }
};

}  // namespace tracewick::trace
