#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

/// Finds the borders of records, the objects in a long array, in text that may be damaged.
namespace tracewick::readers::json {

inline constexpr std::size_t kNowhere = std::string_view::npos;

/// The first position from `at` on that is not white space, or the size of the text.
std::size_t skip_space(std::string_view text, std::size_t at);

/// Guesses where the last record starts, by looking for the `{` in `}, {"key":`. An array of
/// objects inside a record looks the same, so among the last few matches it prefers one that begins
/// with `usual_start`.
std::size_t last_record_start(std::string_view text, std::string_view usual_start);
/// The first such `{`, or the `]` that seems to end the array.
std::size_t next_record_border(std::string_view text);

struct Extent {
  enum class Outcome : unsigned char { kClosed, kCutOff, kBroken, kTooDeep };
  Outcome outcome = Outcome::kCutOff;
  std::size_t size = 0;  ///< The record's length, or the length up to the error.
};

/// How far the record at the start of `text` reaches, if its strings are sound.
Extent measure_record(std::string_view text);

struct Mended {
  Extent extent;
  std::string text;
  bool changed = false;
};

/// Rewrites the record at the start of `text` with the quotes, backslashes, control characters and
/// invalid UTF-8 in its strings escaped. A quote ends a string only if what follows it fits.
Mended mend_record(std::string_view text);

}  // namespace tracewick::readers::json
