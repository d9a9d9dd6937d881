// Most changes to single bytes of JSON only break its syntax. So half of the time, whole values
// are changed instead.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* bytes, std::size_t size, std::size_t most);

namespace tracewick::fuzz {
namespace {

constexpr auto kOddValues = std::to_array<std::string_view>({"0",
                                                             "1",
                                                             "2",
                                                             "-1",
                                                             "1048575",
                                                             "4294967295",
                                                             "3999999999999999",
                                                             "-3999999999999999",
                                                             "999999999999999",
                                                             "3999999999999999999",
                                                             "9223372036854775807",
                                                             "-9223372036854775808",
                                                             "1e308",
                                                             "\"nan\"",
                                                             "\"inf\"",
                                                             "null",
                                                             "true",
                                                             "[]",
                                                             "{}",
                                                             "\"\"",
                                                             R"("\ud800")"});

bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }

/// The numbers and strings that follow a colon or a bracket.
std::vector<std::string_view> values_in(std::string_view text) {
  std::vector<std::string_view> values;
  for (std::size_t at = 0; (at = text.find_first_of(":[", at)) != std::string_view::npos;) {
    const std::size_t start = at = text.find_first_not_of(' ', at + 1);
    if (start == std::string_view::npos) break;
    if (text[start] == '"') {
      at = text.find('"', start + 1);
      if (at != std::string_view::npos) values.push_back(text.substr(start, ++at - start));
    } else if (text[start] == '-' || is_digit(text[start])) {
      at = text.find_first_not_of("-.0123456789", start);
      values.push_back(text.substr(start, at - start));
    }
  }
  return values;
}

/// Puts an odd value, or another of the same kind from the text, in the place of one.
void change_a_value(std::string& text, std::minstd_rand& chance) {
  const auto any_of = [&chance](const auto& all) { return all[chance() % all.size()]; };
  const std::vector<std::string_view> values = values_in(text);
  if (values.empty()) return;
  const std::string_view old = any_of(values);
  std::string_view other = any_of(values);
  if (other.starts_with('"') != old.starts_with('"')) other = any_of(kOddValues);
  text.replace(old.begin() - std::string_view(text).begin(), old.size(), std::string(other));
}

}  // namespace
}  // namespace tracewick::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* bytes, std::size_t size,
                                               std::size_t most, unsigned seed) {
  std::minstd_rand chance(seed);
  std::string text(reinterpret_cast<const char*>(bytes), size);
  // A database's pages must stay in their places, so only a short run of its bytes changes.
  if (text.starts_with("SQLite") && chance() % 8 != 0) {
    constexpr std::size_t kRunBytes = 32;
    const std::size_t start = chance() % size;
    const std::size_t length = std::min(kRunBytes, size - start);
    LLVMFuzzerMutate(bytes + start, length, length);
    return size;
  }
  if (text.starts_with('\x89') || chance() % 2 == 0) return LLVMFuzzerMutate(bytes, size, most);
  for (auto left = 1 + (chance() % 3); left != 0; --left) {
    tracewick::fuzz::change_a_value(text, chance);
  }
  return text.copy(reinterpret_cast<char*>(bytes), most);
}
