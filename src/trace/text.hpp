#pragma once

#include <string>
#include <string_view>

namespace tracewick::trace {

/// Spells each byte that is not UTF-8 as `\xNN`, so that different names stay different.
std::string valid_utf8(std::string_view bytes);

/// Replaces each character that a terminal or an editor obeys instead of showing with
/// `spell(character)`: C0 and C1 controls, line separators, and the marks that change the direction
/// of text.
std::string replace_controls(std::string_view text, std::string (*spell)(char32_t));

/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

}  // namespace tracewick::trace
