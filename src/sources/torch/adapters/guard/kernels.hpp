#pragma once

// Wraps the kernels that hand c10d's operators to a back end. They are the last step of a dispatch,
// so every real call passes them, no call on fake tensors does, and BackendSelect stays free for
// the recorder.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/Exception.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "sources/torch/adapters/guard/operations.hpp"

namespace tracewick::guard_adapter {
struct KernelAccess;
}

/// Torch makes this template a friend of `OperatorHandle`. Older releases have no other way to get
/// at a kernel.
template <>
class c10::TypedOperatorHandle<tracewick::guard_adapter::KernelAccess> {
 public:
  static KernelFunction kernel_of(const OperatorHandle& op, DispatchKey key) {
    return op.operatorDef_->op.lookup(DispatchKeySet(key));
  }
};

namespace tracewick::guard_adapter {

/// `Wrapper` is a kernel, made from a CallReader, a device type and the kernel that it replaces.
/// It is never undone, since the dispatcher must not change while other threads call through it.
template <typename Wrapper>
void wrap_kernels() {
  using Key = c10::DispatchKey;
  constexpr std::array<std::pair<Key, c10::DeviceType>, 4> kKeys = {{
      {Key::CPU, c10::kCPU},
      {Key::SparseCPU, c10::kCPU},
      {Key::CUDA, c10::kCUDA},
      {Key::SparseCUDA, c10::kCUDA},
  }};
  static auto& registrations = *new std::vector<c10::RegistrationHandleRAII>;
  if (!registrations.empty()) return;

  // Torch warns only once of a replaced kernel. Silence ours, and leave that warning for the job's.
  struct Silence final : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard silenced(&silence);
  const c10::WarningUtils::WarnAlways not_only_once(true);

  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.name.rfind("c10d::", 0) != 0) continue;  // NOLINT(modernize-use-starts-ends-with)
    const auto op = dispatcher.findSchema(name);
    if (!op) continue;
    const std::optional<Operation> operation = describe(op->schema());
    if (!operation) continue;
    for (const auto& [key, device_type] : kKeys) {
      if (!op->hasKernelForDispatchKey(key)) continue;
      auto wrapper =
          std::make_unique<Wrapper>(CallReader(op->schema(), *operation), device_type,
                                    c10::TypedOperatorHandle<KernelAccess>::kernel_of(*op, key));
      registrations.push_back(dispatcher.registerImpl(
          name, key, c10::KernelFunction::makeFromBoxedFunctor(std::move(wrapper)), std::nullopt,
          nullptr, "tracewick's guard"));
    }
  }
}

}  // namespace tracewick::guard_adapter
