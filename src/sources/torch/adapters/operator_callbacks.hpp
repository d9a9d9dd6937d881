#pragma once

// Turns torch's RecordFunction callbacks into records. `Call` and `Context` are torch's
// RecordFunction and ObserverContext in the adapter, and our own declarations of them in
// prebuilt_operators.cpp. Keep it C++17.

#include <array>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "recorder/api.h"

namespace tracewick::operators {

/// Remembers names by a hash of their whole text, since many of torch's are temporary strings.
/// Comparing the text as well would cost two more cache misses for each operator; among 10,000
/// names, two share a hash in one job of 400 billion. It takes no lock, and a name that was pushed
/// out is simply interned again.
class NameCache {
 public:
  explicit constexpr NameCache(tw_category category) noexcept : category_(category) {}

  tw_name* operator[](std::string_view text) {
    const std::uint64_t wanted = hash(text);
    tw_name* const name = find(wanted);
    return name != nullptr ? name : remember(text, wanted);
  }

  /// Looks the text up by address, without reading it. `is_lasting()` says if it never moves.
  template <typename IsLasting>
  tw_name* at_address(const char* text, IsLasting is_lasting) {
    const std::uint64_t wanted = mixed(0, reinterpret_cast<std::uintptr_t>(text));
    if (tw_name* const name = find(wanted)) return name;
    return is_lasting() ? remember(text, wanted) : (*this)[text];
  }

 private:
  struct Slot {
    std::atomic<tw_name*> name;
    std::atomic<std::uint64_t> seal;
  };
  struct alignas(64) Line {
    std::array<Slot, 4> slots;
  };

  /// The seal includes the name, so that a slot half written by another thread matches nothing.
  static std::uint64_t seal_of(std::uint64_t hash, const tw_name* name) {
    return hash ^ reinterpret_cast<std::uintptr_t>(name);
  }

  static std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
    const auto product = static_cast<__uint128_t>(hash ^ word) * 0x9E3779B97F4A7C15;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
  }

  static std::uint64_t hash(std::string_view text) {
    std::uint64_t sum = text.size() * 0x243F6A8885A308D3;
    std::uint64_t word = 0;
    if (text.size() < sizeof word) {
      text.copy(reinterpret_cast<char*>(&word), sizeof word);
    } else {
      const std::size_t last = text.size() - sizeof word;
      for (std::size_t at = 0; at < last; at += sizeof word) {
        std::memcpy(&word, text.data() + at, sizeof word);
        sum = mixed(sum, word);
      }
      std::memcpy(&word, text.data() + last, sizeof word);
    }
    return mixed(sum, word);
  }

  [[nodiscard]] tw_name* find(std::uint64_t hash) const {
    for (const Slot& slot : lines_[hash % lines_.size()].slots) {
      tw_name* const name = slot.name.load(std::memory_order_acquire);
      if (name == nullptr || slot.seal.load(std::memory_order_relaxed) == seal_of(hash, name))
        return name;
    }
    return nullptr;
  }

  [[gnu::noinline]] tw_name* remember(std::string_view text, std::uint64_t hash) {
    auto& slots = lines_[hash % lines_.size()].slots;
    Slot* slot = &slots[(hash >> 32U) % slots.size()];
    for (Slot& other : slots) {
      if (other.name.load(std::memory_order_relaxed) != nullptr) continue;
      slot = &other;
      break;
    }
    tw_name* const name = tw_intern(category_, tracewick::as_text(text), {}, 0);
    slot->seal.store(seal_of(hash, name), std::memory_order_relaxed);
    slot->name.store(name, std::memory_order_release);
    return name;
  }

  tw_category category_;
  std::array<Line, 512> lines_{};
};

inline NameCache operator_names(TW_OPERATOR);
inline NameCache range_names(TW_ANNOTATION);

/// A prime, so that the sampling cannot lock on to a loop's period.
inline constexpr unsigned kOperatorsForOneTimed = 127;
inline std::atomic<std::uint64_t> last_callback_ticks = 0;

/// Hashing the thread pointer gives most threads their own counter, without the cost of TLS.
inline bool is_turn_to_time() {
  struct alignas(64) Counter {
    std::atomic<unsigned> left;
  };
  static std::array<Counter, 16> counters{};
  const std::uint64_t mixed =
      reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer()) * 0x9E3779B97F4A7C15;
  std::atomic<unsigned>& left = counters[mixed >> 60U].left;
  const unsigned before = left.load(std::memory_order_relaxed);
  left.store((before == 0 ? kOperatorsForOneTimed : before) - 1, std::memory_order_relaxed);
  return before == 0;
}

template <typename Call, typename Context>
class Callbacks {
 public:
  static std::unique_ptr<Context> begin_range(const Call& call) {
    constexpr std::string_view kStepPrefix = "ProfilerStep#";
    const std::string_view name = call.name();
    auto range = std::make_unique<Range>();
    // NOLINTNEXTLINE(modernize-use-starts-ends-with): C++17.
    if (name.substr(0, kStepPrefix.size()) == kStepPrefix) {
      std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), range->step);
      range->step_start = tw_ticks();
    }
    range->token = tw_begin_range(range_names[name]);
    return range;
  }

  static void end_range(const Call& /*call*/, Context* context) {
    const auto* const range = static_cast<const Range*>(context);
    if (range == nullptr) return;
    tw_end_range(range->token);
    if (range->step_start != 0) tw_profiler_step(range->step, range->step_start);
  }

  static void calibrate_nothing() {}
  static bool enter_plainly(const Call& call) {
    return tw_enter(operator_names[call.name()], &call);
  }

  template <bool (*kEnter)(const Call&) = enter_plainly, void (*kCalibrate)() = calibrate_nothing>
  static std::unique_ptr<Context> begin_operator(const Call& call) {
    if (call.isAsync()) return begin_range(call);
    if (is_turn_to_time()) {
      last_callback_ticks.store(tw_time_callback(enter<kEnter>, &call), std::memory_order_relaxed);
      if (tw_wants_calibration(TW_OPERATOR)) kCalibrate();
    } else {
      enter<kEnter>(&call);
    }
    return nullptr;
  }

  static void end_operator(const Call& call, Context* context) {
    if (context != nullptr) return end_range(call, context);
    tw_leave(&call);
  }

 private:
  /// Not inlined, so that timed and untimed calls run the same code.
  template <bool (*kEnter)(const Call&)>
  [[gnu::noinline]] static void enter(const void* call) {
    kEnter(*static_cast<const Call*>(call));
  }

  struct Range final : Context {
    std::uint64_t token = 0;
    std::uint64_t step_start = 0;  ///< Non-zero for a ProfilerStep.
    std::int64_t step = 0;
  };
};

}  // namespace tracewick::operators
