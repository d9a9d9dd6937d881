#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace tracewick::readers::json {

/// Identifies a piece of raw text, so that each distinct piece is decoded once. With a million
/// distinct pieces in each file, about one file in 18 million has a collision.
using Hash = std::uint64_t;

constexpr Hash mix(std::uint64_t left, std::uint64_t right) {
  const auto product =
      static_cast<__uint128_t>(left ^ 0x9e3779b97f4a7c15U) * (right ^ 0xb7e151628aed2a6bU);
  return static_cast<Hash>(product) ^ static_cast<Hash>(product >> 64U);
}

template <typename Word>
constexpr std::uint64_t load_word(const char* bytes) {
  if (std::is_constant_evaluated()) {
    std::array<char, sizeof(Word)> copy{};
    for (char& byte : copy) byte = *bytes++;
    return std::bit_cast<Word>(copy);
  }
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

[[gnu::always_inline]] constexpr Hash hash_of(std::string_view text, Hash seed = 0) {
  const char* at = text.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const std::size_t size = text.size();
  const char* const end = at + size;
  seed += size * 0x243f6a8885a308d3U;
  if (size >= 8) {
    for (; end - at > 16; at += 16) {
      seed = mix(load_word<std::uint64_t>(at), load_word<std::uint64_t>(at + 8) ^ seed);
    }
    const char* const tail = size > 16 ? end - 16 : at;
    return mix(load_word<std::uint64_t>(tail), load_word<std::uint64_t>(end - 8) ^ seed);
  }
  if (size >= 4) {
    return mix((load_word<std::uint32_t>(at) << 32U) | load_word<std::uint32_t>(end - 4), seed);
  }
  if (size == 0) return mix(0, seed);
  return mix((load_word<std::uint8_t>(at) << 16U) | (load_word<std::uint8_t>(end - 1) << 8U) |
                 load_word<std::uint8_t>(at + (size / 2)),
             seed);
}

/// For `switch (hash_of(key))`.
consteval Hash operator""_key(const char* text, std::size_t size) { return hash_of({text, size}); }

}  // namespace tracewick::readers::json
