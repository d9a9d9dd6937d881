// Turns torch's RecordFunction callbacks into records. Not part of our build: it is installed as
// source, and hooks/adapters.py compiles it against the user's torch. Keep it C++17.

#include <ATen/record_function.h>
#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstring>
#include <memory>
#include <string_view>

#include "recorder/api.h"

namespace {

/// Remembers names by a hash of their whole text, since many of torch's are temporary strings.
/// Comparing the text as well would cost two more cache misses for each operator; among 10,000
/// names, two share a hash in one job of 400 billion. It takes no lock, and a name that was pushed
/// out is simply interned again.
class NameCache {
 public:
  explicit constexpr NameCache(tw_category category) noexcept : category_(category) {}

  tw_name* operator[](std::string_view text) {
    const std::uint64_t wanted = hash(text);
    Line& line = lines_[wanted % lines_.size()];
    for (Slot& slot : line.slots) {
      tw_name* const name = slot.name.load(std::memory_order_acquire);
      if (name == nullptr) return remember(text, wanted, slot);
      if (slot.seal.load(std::memory_order_relaxed) == seal_of(wanted, name)) return name;
    }
    return remember(text, wanted, line.slots[(wanted >> 32U) % line.slots.size()]);
  }

 private:
  struct Slot {
    std::atomic<tw_name*> name;
    std::atomic<std::uint64_t> seal;
  };
  struct alignas(64) Line {
    std::array<Slot, 4> slots;
  };

  /// Covers the name too, so that a slot half written by another thread matches nothing.
  static std::uint64_t seal_of(std::uint64_t hash, const tw_name* name) {
    return hash ^ reinterpret_cast<std::uintptr_t>(name);
  }

  static std::uint64_t hash(std::string_view text) {
    std::uint64_t mixed = text.size() * 0x243F6A8885A308D3;
    std::uint64_t word = 0;
    const auto mix = [&] {
      const auto product = static_cast<__uint128_t>(mixed ^ word) * 0x9E3779B97F4A7C15;
      mixed = static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
    };
    if (text.size() < sizeof word) {
      text.copy(reinterpret_cast<char*>(&word), sizeof word);
    } else {
      const std::size_t last = text.size() - sizeof word;
      for (std::size_t at = 0; at < last; at += sizeof word) {
        std::memcpy(&word, text.data() + at, sizeof word);
        mix();
      }
      std::memcpy(&word, text.data() + last, sizeof word);
    }
    mix();
    return mixed;
  }

  [[gnu::noinline]] tw_name* remember(std::string_view text, std::uint64_t hash, Slot& slot) {
    tw_name* const name = tw_intern(category_, tracewick::as_text(text), {}, 0);
    slot.seal.store(seal_of(hash, name), std::memory_order_relaxed);
    slot.name.store(name, std::memory_order_release);
    return name;
  }

  tw_category category_;
  std::array<Line, 512> lines_{};
};

NameCache operator_names(TW_OPERATOR);
NameCache range_names(TW_ANNOTATION);
NameCache type_names(TW_TEXT);
std::array<at::CallbackHandle, 2> handles{};

/// Spelled as torch.profiler spells them, so that traces of both can be compared.
tw_input describe(const at::Tensor& tensor) {
  if (!tensor.defined()) return {type_names[""]};
  tw_input input{type_names[tensor.dtype().name()]};
  // A tensor subclass may compute its sizes in Python, or have none.
  const c10::TensorImpl& body = *tensor.unsafeGetTensorImpl();
  if (!tensor.is_nested() && !body.has_symbolic_sizes_strides() && !body.is_python_dispatch()) {
    const c10::IntArrayRef sizes = body.sizes();
    input.sizes = sizes.data();
    input.rank = static_cast<std::uint16_t>(sizes.size());
  }
  return input;
}

void describe_inputs(const at::RecordFunction& call) {
  constexpr std::size_t kMostMembers = 30;  // torch.profiler's limit too.
  c10::SmallVector<tw_input, 16> inputs;
  for (const c10::IValue& value : call.inputs()) {
    if (value.isTensor()) {
      inputs.push_back(describe(value.toTensor()));
    } else if (value.isTensorList()) {
      const c10::ArrayRef<c10::IValue> members = value.toListRef();
      const auto count =
          static_cast<std::uint16_t>(members.size() > kMostMembers ? 0 : members.size());
      inputs.push_back({type_names["TensorList"], nullptr, 0, count});
      for (const c10::IValue& member : members.slice(0, count)) {
        inputs.push_back(describe(member.toTensor()));
      }
    } else {
      const bool numbers = value.isIntList() || value.isDoubleList() || value.isBoolList();
      inputs.push_back({type_names[value.isScalar() ? "Scalar" : (numbers ? "ScalarList" : "")]});
    }
  }
  if (!inputs.empty()) tw_describe_inputs(inputs.data(), inputs.size());
}

struct Range final : at::ObserverContext {
  std::uint64_t token = 0;
  std::uint64_t step_start = 0;  ///< Non-zero for a ProfilerStep.
  std::int64_t step = 0;
};

std::unique_ptr<at::ObserverContext> begin_range(const at::RecordFunction& call) {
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

void end_range(const at::RecordFunction& /*call*/, at::ObserverContext* context) {
  const auto* const range = static_cast<const Range*>(context);
  if (range == nullptr) return;
  tw_end_range(range->token);
  if (range->step_start != 0) tw_profiler_step(range->step, range->step_start);
}

/// Not decided by `call.needsInputs()`, which is also true when another observer wants them.
template <bool kShapes>
std::unique_ptr<at::ObserverContext> begin_operator(const at::RecordFunction& call) {
  if (call.isAsync()) return begin_range(call);
  if (tw_enter(operator_names[call.name()], &call) && kShapes) describe_inputs(call);
  return nullptr;
}

void end_operator(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context != nullptr) return end_range(call, context);
  tw_leave(&call);
}

/// Times RecordFunction and our callbacks together, since the first runs only for the second.
void measure_cost(void* /*unused*/) {
  using Clock = std::chrono::steady_clock;
  constexpr int kCalls = 100;
  std::chrono::duration<double, std::nano> best = std::chrono::seconds(1);
  for (int round = 0; round < 4; ++round) {
    const Clock::time_point start = Clock::now();
    for (int count = 0; count < kCalls; ++count) {
      RECORD_FUNCTION("tracewick::rehearsal", c10::ArrayRef<const c10::IValue>());
    }
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  tw_note_cost(TW_OPERATOR, best.count() / kCalls);
}

void switch_operators(bool on) {
  if (on) {
    at::reenableCallback(handles[0]);
  } else {
    at::disableCallback(handles[0]);
  }
}

at::CallbackHandle attach_ranges() {
  return at::addGlobalCallback(
      at::RecordFunctionCallback(begin_range, end_range).scopes({at::RecordScope::USER_SCOPE}));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void tracewick_attach_ranges() {
  handles = {0, attach_ranges()};
}

extern "C" [[gnu::visibility("default")]] void tracewick_attach(bool shapes) {
  using at::RecordScope;
  const bool observed_by_others = at::hasCallbacks();
  handles = {
      at::addGlobalCallback(at::RecordFunctionCallback(
                                shapes ? begin_operator<true> : begin_operator<false>, end_operator)
                                .needsInputs(shapes)
                                .scopes({RecordScope::FUNCTION, RecordScope::BACKWARD_FUNCTION,
                                         RecordScope::TORCHSCRIPT_FUNCTION})),
      attach_ranges(),
  };
  if (!observed_by_others) tw_rehearse(measure_cost, nullptr);
  tw_set_operator_switch(switch_operators);
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() {
  tw_set_operator_switch(nullptr);
  for (const at::CallbackHandle handle : handles) {
    if (handle != 0) at::removeCallback(handle);
  }
}
