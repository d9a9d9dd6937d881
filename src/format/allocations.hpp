#pragma once

// Records of what holds the memory of tensors, Python objects and NumPy arrays. They are updated in
// place.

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
  std::uint16_t is_earlier;  ///< 1 for memory allocated before tracking began.
  friend auto operator<=>(const HolderKey&, const HolderKey&) = default;
};

/// A set of live blocks. Step -1 is the time before the loop.
struct Held {
  std::int64_t bytes;
  std::uint32_t blocks;
  std::uint32_t birth_steps;  ///< How many steps allocated any of them.
  std::int64_t first_step;
  std::int64_t last_step;
};

/// The growth of blocks that are repeatedly replaced by larger ones, as by `torch.cat` in a loop.
struct Swelling {
  std::int64_t bytes;
  std::int64_t bytes_per_step;
};

struct HolderFigures {
  HolderKey key;
  /// `at_peak` is valid if this equals the account's `peak_serial`. Otherwise `now` has not changed
  /// since the peak.
  std::uint64_t peak_serial;
  Held now;
  Held at_peak;
  Swelling swelling;
  /// If not 0, `key.operation` names a variable that holds the autograd graphs of this many steps.
  std::int64_t graph_steps;
};

inline constexpr std::chrono::milliseconds kSampledTimeStep{200};

/// The moment of highest usage in a run of consecutive allocations.
struct MemoryLevel {
  Ticks time;
  std::array<std::int64_t, kHolderCategories> bytes;
};

/// Covers all tensors of one device. The devices `python` and `numpy` are samples of those heaps.
struct AccountFigures {
  FixedText<16> device;
  std::uint8_t is_relative;  ///< Memory allocated before tracking began is missing.
  std::uint8_t is_sampled;   ///< Only `followed_steps` steps were tracked, numbered from 0.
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
