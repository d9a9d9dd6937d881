#include "trace/operator_inputs.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

namespace tracewick::trace {
namespace {

struct ElementType {
  std::string_view start;  ///< A prefix of the type's C++ name.
  int bytes;
  std::string_view precision;
};
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"float", 4, "fp32"},
    {"double", 8, "fp64"},
    {"c10::Half", 2, "fp16"},
    {"c10::BFloat16", 2, "bf16"},
    {"c10::Float8", 1, "fp8"},
    {"signed char", 1, "int8"},
    {"unsigned char", 1, "int8"},
    {"bool", 1, ""},
    {"short", 2, ""},
    {"int", 4, ""},
    {"long", 8, ""},
    {"c10::complex<float>", 8, ""},
});

/// The members of a list in compact JSON, without the quotes or brackets around each.
std::vector<std::string_view> members_of(std::string_view list) {
  std::vector<std::string_view> members;
  int depth = 0;
  bool is_quoted = false;
  std::size_t start = 1;
  for (std::size_t at = 1; at < list.size(); ++at) {
    const char letter = list[at];
    if (letter == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (depth == 0 && (letter == ',' || letter == ']')) {
      members.push_back(at >= start + 2 ? list.substr(start + 1, at - start - 2) : "");
      start = at + 1;
    }
    depth += static_cast<int>(letter == '[') - static_cast<int>(letter == ']');
  }
  return members;
}

/// Parses `2,16`, `[2, 2]` or `[True, False]`. Empty if any member is not a plausible size.
std::vector<std::int64_t> whole_numbers_in(std::string_view text) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 40U;
  std::vector<std::int64_t> numbers;
  for (const auto piece : std::views::split(text, ',')) {
    std::string_view word(piece.begin(), piece.end());
    word.remove_prefix(std::min(word.size(), word.find_first_not_of("[ ")));
    std::int64_t number = word.starts_with("True") ? 1 : (word.starts_with("False") ? 0 : -1);
    std::from_chars(std::to_address(word.begin()), std::to_address(word.end()), number);
    if (number < 0 || number > kLargest) return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

double OperatorInput::elements() const {
  double count = 1;
  for (const std::int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

bool has_shapes(const Details& details) {
  for (DetailId id = 0; id < details.size(); ++id) {
    if (details.text(id, argument::kInputDims)) return true;
  }
  return false;
}

std::vector<OperatorInput> inputs_of(const Details& details, DetailId id) {
  const auto list = [&](std::string_view key) {
    return members_of(details.text(id, key).value_or(""));
  };
  const std::vector<std::string_view> types = list(argument::kInputTypes);
  const std::vector<std::string_view> values = list(argument::kInputValues);
  std::vector<OperatorInput> inputs;
  for (const std::string_view sizes : list(argument::kInputDims)) {
    const std::size_t at = inputs.size();
    OperatorInput& input = inputs.emplace_back();
    if (!sizes.starts_with('[')) input.sizes = whole_numbers_in(sizes);
    if (at < values.size()) input.values = whole_numbers_in(values[at]);
    const auto* const type = std::ranges::find_if(kElementTypes, [&](const ElementType& one) {
      return at < types.size() && types[at].starts_with(one.start);
    });
    if (type == kElementTypes.end()) continue;
    input.element_bytes = type->bytes;
    input.precision = type->precision;
  }
  return inputs;
}

}  // namespace tracewick::trace
