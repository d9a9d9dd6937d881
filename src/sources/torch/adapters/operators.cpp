// Records torch's operators, and if asked their shapes and the CPU's allocations. Not part of our
// build: it is installed as source, and hooks/adapters.py compiles it against the user's torch.
// Keep it C++17.

#include <ATen/record_function.h>
#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "recorder/api.h"
#include "sources/torch/adapters/cpu_allocator.hpp"
#include "sources/torch/adapters/operator_callbacks.hpp"

namespace {

using Callbacks = tracewick::operators::Callbacks<at::RecordFunction, at::ObserverContext>;

tracewick::operators::NameCache type_names(TW_TEXT);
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
      at::RecordFunctionCallback(Callbacks::begin_range, Callbacks::end_range)
          .scopes({at::RecordScope::USER_SCOPE}));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void tracewick_attach_ranges() {
  handles = {0, attach_ranges()};
  tw_set_allocation_switch(false, tracewick::FollowedAllocator::turn);
}

extern "C" [[gnu::visibility("default")]] void tracewick_attach(bool shapes) {
  using at::RecordScope;
  const bool observed_by_others = at::hasCallbacks();
  // Not decided by `call.needsInputs()`, which is also true when another observer wants them.
  const auto begin =
      shapes ? Callbacks::begin_operator<describe_inputs> : Callbacks::begin_operator<>;
  handles = {
      at::addGlobalCallback(at::RecordFunctionCallback(begin, Callbacks::end_operator)
                                .needsInputs(shapes)
                                .scopes({RecordScope::FUNCTION, RecordScope::BACKWARD_FUNCTION,
                                         RecordScope::TORCHSCRIPT_FUNCTION})),
      attach_ranges(),
  };
  if (!observed_by_others) tw_rehearse(measure_cost, nullptr);
  tw_set_operator_switch(switch_operators);
  tw_set_allocation_switch(false, tracewick::FollowedAllocator::turn);
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() {
  tw_set_operator_switch(nullptr);
  tw_set_allocation_switch(false, nullptr);
  tracewick::FollowedAllocator::turn(false);
  for (const at::CallbackHandle handle : handles) {
    if (handle != 0) at::removeCallback(handle);
  }
}
