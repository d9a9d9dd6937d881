#pragma once

// What holds the memory of tensors, Python's objects and NumPy's arrays. These records have fixed
// places, and are updated there.

#include <array>
#include <chrono>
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

/// Of blocks that are replaced by larger ones again and again, as `torch.cat` in a loop does.
struct Swelling {
  std::int64_t bytes;
  std::int64_t bytes_per_step;
};

struct HolderFigures {
  HolderKey key;
  /// `at_peak` counts if this is its account's. Otherwise `now` has not changed since the peak.
  std::uint64_t peak_serial;
  Held now;
  Held at_peak;
  Swelling swelling;
  /// If not 0, `key.operation` names a variable that holds autograd's graphs of so many steps.
  std::int64_t graph_steps;
};

inline constexpr std::chrono::milliseconds kSampledTimeStep{200};

/// The fullest moment among some consecutive allocations.
struct MemoryLevel {
  Ticks time;
  std::array<std::int64_t, kHolderCategories> bytes;
};

/// All tensors of one device, or with the device `python` or `numpy` a sample of those heaps.
struct AccountFigures {
  FixedText<16> device;
  std::uint8_t is_relative;  ///< It lacks what was allocated before.
  std::uint8_t is_sampled;   ///< It has only the blocks of `followed_steps` steps, numbered from 0.
  std::uint8_t peak_phase;
  std::uint8_t
      counts_time;  ///< The process has no steps, so each `kSampledTimeStep` counts as one.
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

static_assert(sizeof(HolderFigures) == 152 && sizeof(AccountFigures) == 12352);

}  // namespace tracewick::format
