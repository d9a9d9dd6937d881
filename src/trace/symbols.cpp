#include "trace/symbols.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <string_view>

namespace tracewick::trace {
namespace {

/// A symbol refers back to its earlier parts, so a short one can stand for gigabytes of text.
bool may_explode(std::string_view symbol) {
  constexpr double kMostCopies = 1 << 16;
  constexpr std::size_t kLongestSubstitution = 3;  // `S` and up to two digits, before the `_`.
  std::map<std::string_view, int> references;
  for (auto at = symbol.find('S'); at != std::string_view::npos; at = symbol.find('S', at + 1)) {
    const std::size_t end = symbol.find('_', at);
    if (end - at <= kLongestSubstitution) ++references[symbol.substr(at, end - at)];
  }
  double copies = 1;
  // The first two substitutions are namespaces, which refer to nothing.
  for (const auto& [part, count] : references) copies *= part == "S" || part == "S0" ? 1 : count;
  return copies > kMostCopies;
}

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size()))
    text.replace(at, old.size(), with);
}

}  // namespace

std::string demangled(std::string name) {
  constexpr std::size_t kLongestSymbol = 4096;
  if (!name.starts_with("_Z") || name.size() > kLongestSymbol || may_explode(name)) return name;
  // Before GCC 13 the demangler lacks bfloat16 and _Float16, which is why ROCm's tracers leave such
  // names mangled. Two types that it knows stand in for them.
  std::string symbol = name;
  replace_all(symbol, "DF16b", "Dd");
  replace_all(symbol, "DF16_", "Dh");
  const std::unique_ptr<char, decltype(&std::free)> result(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!result) return name;
  name = result.get();
  replace_all(name, "decimal64", "__bf16");
  return name;
}

}  // namespace tracewick::trace
