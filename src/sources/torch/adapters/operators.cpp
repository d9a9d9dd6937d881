// Records torch's operators, and when asked their shapes and the CPU's allocations. Not part of our
// build: it is installed as source, and hooks/adapters.py compiles it against the user's torch.
// Keep it C++17.

#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <string_view>
#include <utility>

#include "recorder/api.h"
#include "sources/torch/adapters/cpu_allocator.hpp"
#include "sources/torch/adapters/operator_callbacks.hpp"

namespace {

using Callbacks = tracewick::operators::Callbacks<at::RecordFunction, at::ObserverContext>;

tracewick::operators::NameCache type_names(TW_TEXT);
std::atomic<at::CallbackHandle> operator_handle = 0;
std::atomic<at::CallbackHandle> range_handle = 0;
bool always_has_shapes = false;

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

bool note_sequence(bool is_entered, const at::RecordFunction& call) {
  if (!is_entered || call.seqNr() < 0) return is_entered;
  const bool is_backward = call.scope() == at::RecordScope::BACKWARD_FUNCTION;
  // A custom function has a number even without gradients.
  if (is_backward || (tw_wants_sequence() && c10::GradMode::is_enabled()))
    tw_note_sequence(call.seqNr(), is_backward);
  return is_entered;
}

/// The dispatcher never frees the names of torch's own operators, so their addresses serve as keys.
tw_name* name_of(const at::RecordFunction& call) {
  constexpr std::string_view kOwn = "aten::";
  const char* const text = call.name();
  return tracewick::operators::operator_names.at_address(text, [&] {
    return std::strncmp(text, kOwn.data(), kOwn.size()) == 0 && call.operator_name().has_value();
  });
}

bool enter(const at::RecordFunction& call) {
  return note_sequence(tw_enter(name_of(call), &call), call);
}

using Values = std::array<std::int64_t, 4>;

/// A convolution's cost depends on its strides and the like. No other operator's values are kept.
void add_values(const c10::IValue& value, Values& values, tw_input& input) {
  const auto add = [&](const c10::IValue& one) {
    if (input.rank < values.size() && (one.isInt() || one.isBool()))
      values[input.rank++] = one.isInt() ? one.toInt() : static_cast<std::int64_t>(one.toBool());
  };
  if (value.isList()) {
    for (const c10::IValue& member : value.toListRef()) add(member);
  } else {
    add(value);
  }
  input.sizes = values.data();
  input.has_values = input.rank != 0;
}

bool enter_with_inputs(const at::RecordFunction& call) {
  tw_name* const name = name_of(call);
  constexpr std::size_t kMostMembers = 30;  // torch.profiler's limit too.
  constexpr std::string_view kConvolution = "aten::convolution";
  const tw_text text = tw_name_text(name);
  const bool keeps_values =
      std::string_view(text.bytes, std::min(text.size, kConvolution.size())) == kConvolution;
  std::array<Values, 16> values;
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
      if (keeps_values && inputs.size() <= values.size())
        add_values(value, values[inputs.size() - 1], inputs.back());
    }
  }
  if (inputs.empty()) return enter(call);
  return note_sequence(tw_enter_with_inputs(name, &call, inputs.data(), inputs.size()), call);
}

/// Times empty operators through RecordFunction and our callbacks. RecordFunction's time is our
/// cost too, since it runs only because we observe it.
void calibrate() {
  using tracewick::operators::kOperatorsForOneTimed;
  constexpr unsigned kWarmUp = 15;
  const auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
  if (!callbacks || callbacks->callbacks_.size() != 1) return;  // Another observer would see it.
  const auto run = [](void* ticks) {
    static const auto& schema = *new c10::FunctionSchema("aten::calibration", "", {}, {});
    std::uint64_t start = 0;
    for (unsigned count = 0; count < kOperatorsForOneTimed; ++count) {
      if (count == kWarmUp) start = tw_ticks();
      RECORD_FUNCTION(std::cref(schema), c10::ArrayRef<const c10::IValue>());
    }
    *static_cast<double*>(ticks) =
        static_cast<double>(tw_ticks() - start) / (kOperatorsForOneTimed - kWarmUp);
  };
  double ticks = 0;
  tw_calibrate(run, &ticks, kOperatorsForOneTimed);
  tw_note_calibrated_operator(ticks,
                              static_cast<double>(tracewick::operators::last_callback_ticks));
}

at::CallbackHandle attach_operators(bool with_shapes) {
  using at::RecordScope;
  // Not decided by `call.needsInputs()`, which is also true when another observer wants them.
  const auto begin = with_shapes ? Callbacks::begin_operator<enter_with_inputs>
                                 : Callbacks::begin_operator<enter, calibrate>;
  return at::addGlobalCallback(at::RecordFunctionCallback(begin, Callbacks::end_operator)
                                   .needsInputs(with_shapes)
                                   .scopes({RecordScope::FUNCTION, RecordScope::BACKWARD_FUNCTION,
                                            RecordScope::TORCHSCRIPT_FUNCTION}));
}

/// A callback that is only disabled would still cost each node of a backward pass.
void switch_operators(bool on, bool with_shapes) {
  const auto remove = [](at::CallbackHandle handle) {
    if (handle != 0) at::removeCallback(handle);
  };
  remove(operator_handle.exchange(0));
  if (on) remove(operator_handle.exchange(attach_operators(with_shapes || always_has_shapes)));
}

at::CallbackHandle attach_ranges() {
  return at::addGlobalCallback(
      at::RecordFunctionCallback(Callbacks::begin_range, Callbacks::end_range)
          .scopes({at::RecordScope::USER_SCOPE}));
}

void switch_ranges(bool on) {
  if (const at::CallbackHandle before = range_handle.exchange(on ? attach_ranges() : 0))
    at::removeCallback(before);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void tracewick_attach_ranges() {
  range_handle = attach_ranges();
  tw_set_allocation_switch(false, tracewick::FollowedAllocator::turn);
}

extern "C" [[gnu::visibility("default")]] void tracewick_attach(bool shapes) {
  always_has_shapes = shapes;
  range_handle = attach_ranges();
  switch_operators(true, false);
  constexpr int kFirstCalibrations = 8;
  for (int count = 0; count < kFirstCalibrations; ++count) calibrate();
  tw_set_operator_switch(switch_operators);
  tw_set_range_switch(switch_ranges);
  tw_set_allocation_switch(false, tracewick::FollowedAllocator::turn);
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() {
  tw_set_operator_switch(nullptr);
  tw_set_range_switch(nullptr);
  tw_set_allocation_switch(false, nullptr);
  tracewick::FollowedAllocator::turn(false);
  switch_operators(false, false);
  switch_ranges(false);
}
