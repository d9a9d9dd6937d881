#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace tracewick::readers::json {

// src/readers/README.md states these limits.
inline constexpr std::size_t kMaxNesting = 256;
inline constexpr std::size_t kMaxValueBytes = std::size_t{64} << 20U;
/// Real traces inflate 10 to 40 times; deflate itself stops near 1,030.
inline constexpr std::uint64_t kMaxInflation = 500;
inline constexpr std::uint64_t kAlwaysInflatedBytes = std::uint64_t{256} << 20U;

/// Input that cannot be used. Whoever knows the file's name turns it into a `FileError`.
class BadInput : public std::runtime_error {
 public:
  BadInput(const std::string& cause, std::string how_to_fix)
      : std::runtime_error(cause), fix(std::move(how_to_fix)) {}
  BadInput(std::uint64_t offset, const std::string& cause, std::string how_to_fix)
      : BadInput("at byte " + std::to_string(offset) + " of the JSON text, " + cause,
                 std::move(how_to_fix)) {}

  std::string fix;
};

inline BadInput bad_syntax(std::uint64_t offset, const std::string& cause) {
  return {offset, cause, "Correct the file there, or export the trace again"};
}

inline BadInput too_deep(std::uint64_t offset) {
  return {offset, "nesting exceeds the limit of " + std::to_string(kMaxNesting) + " levels",
          "Remove that value"};
}

inline BadInput too_long(std::uint64_t offset) {
  return {
      offset,
      "a string or event exceeds the limit of " + std::to_string(kMaxValueBytes >> 20U) + " MiB",
      "Shorten or remove it"};
}

}  // namespace tracewick::readers::json
