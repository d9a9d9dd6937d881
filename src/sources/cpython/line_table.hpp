#pragma once

// Decodes a copy of a code object's line table. Python's own function needs the live object, and
// trusts its bytes.

#include <Python.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tracewick::cpython {

#if PY_VERSION_HEX >= 0x030B0000

/// The signed number at the front: six bits a byte, lowest first, and its sign in the lowest bit.
inline std::int64_t line_delta(std::span<const std::uint8_t> bytes) {
  constexpr std::size_t kMostBytes = 5;
  std::uint64_t value = 0;
  for (std::size_t at = 0; at < std::min(bytes.size(), kMostBytes); ++at) {
    value |= std::uint64_t{bytes[at] & 63U} << (6 * at);
    if ((bytes[at] & 64U) == 0) break;
  }
  const auto size = static_cast<std::int64_t>(value >> 1U);
  return (value & 1U) != 0 ? -size : size;
}

/// The line of the instruction at this byte offset, or 0 if it has none.
inline std::uint32_t line_at(std::span<const std::uint8_t> table, std::int64_t line,
                             std::size_t instruction) {
  // An entry begins with the bits 1FFFFLLL: its form, and its number of instructions less one.
  constexpr unsigned kFirstWithinLines = 10;
  constexpr unsigned kFirstWithDelta = 13;
  constexpr unsigned kWithoutLine = 15;
  std::size_t reached = 0;
  for (std::size_t at = 0; at < table.size(); ++at) {
    if ((table[at] & 128U) == 0) continue;
    const unsigned form = (table[at] >> 3U) & 15U;
    if (form >= kFirstWithinLines && form != kWithoutLine)
      line += form < kFirstWithDelta ? form - kFirstWithinLines : line_delta(table.subspan(at + 1));
    reached += std::size_t{2} * ((table[at] & 7U) + 1);
    if (instruction < reached) return form == kWithoutLine || line < 0 ? 0 : line;
  }
  return 0;
}

#else

/// The line of the instruction at this byte offset, or 0 if it has none.
inline std::uint32_t line_at(std::span<const std::uint8_t> table, std::int64_t line,
                             std::size_t instruction) {
  // An entry is a number of bytes of code, and a signed number of lines.
  constexpr std::int8_t kWithoutLine = -128;
  std::size_t reached = 0;
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto delta = static_cast<std::int8_t>(table[at + 1]);
    if (delta != kWithoutLine) line += delta;
    reached += table[at];
    if (instruction < reached) return delta == kWithoutLine || line < 0 ? 0 : line;
  }
  return 0;
}

#endif

}  // namespace tracewick::cpython
