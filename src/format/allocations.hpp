#pragma once

// What holds the memory of tensors. These records have fixed places, and are updated there.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "format/samples.hpp"

namespace tracewick::format {

enum class HolderCategory : std::uint8_t { kOther, kActivation, kParameter, kGradient, kOptimizer };
inline constexpr std::size_t kHolderCategories = 5;

/// Where some blocks were allocated, and what they are for.
struct HolderKey {
  std::array<SiteFrame, 5> frames;  ///< The user's, outermost first. Unused ones are zeros.
  NameId module;
  NameId operation;
  std::uint32_t account;  ///< The number of its `Account`.
  HolderCategory category;
  std::uint8_t phase;        ///< An enumerator of trace/allocation_site.hpp.
  std::uint16_t is_earlier;  ///< 1 for all that was allocated before allocations were followed.
  friend auto operator<=>(const HolderKey&, const HolderKey&) = default;
};

/// Some living blocks. A step of -1 lies before the loop.
struct Held {
  std::int64_t bytes;
  std::uint32_t blocks;
  std::uint32_t birth_steps;  ///< How many steps allocated any of them.
  std::int64_t first_step;
  std::int64_t last_step;
};

struct HolderFigures {
  HolderKey key;
  /// `at_peak` counts if this is its account's. Otherwise `now` has not changed since the peak.
  std::uint64_t peak_serial;
  Held now;
  Held at_peak;
};

/// The fullest moment among some consecutive allocations.
struct MemoryLevel {
  Ticks time;
  std::array<std::int64_t, kHolderCategories> bytes;
};

/// All tensors of one device.
struct AccountFigures {
  FixedText<16> device;
  std::uint8_t is_relative;  ///< It lacks what was allocated before.
  std::uint8_t is_sampled;   ///< It has only what was allocated in `followed_steps` steps.
  std::uint8_t peak_phase;
  std::int64_t followed_steps;
  std::int64_t peak_bytes;
  std::uint64_t peak_serial;  ///< The number of the allocation that made the peak.
  Ticks peak_time;
  std::int64_t peak_step;
  std::array<MemoryLevel, 256> levels;  ///< Those in use have a time, and come first.
};

/// Followed by `AccountFigures`.
struct Account {
  static constexpr unsigned kType = 53;
  std::uint32_t number;
};

/// Followed by `HolderFigures`.
struct Holder {
  static constexpr unsigned kType = 54;
  std::uint32_t reserved;
};

static_assert(sizeof(HolderFigures) == 128 && sizeof(AccountFigures) == 12352);

}  // namespace tracewick::format
