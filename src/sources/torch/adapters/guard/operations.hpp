#pragma once

// What a c10d operator is, and what one call of it says.

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <array>
#include <optional>
#include <string_view>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>

#include "sources/torch/adapters/torch_objects.hpp"

namespace tracewick::guard_adapter {

enum class Shape : std::uint8_t {
  kSymmetric,
  kRooted,
  kBarrier,
  /// Gloo builds these from other work, behind a wrapper.
  kReduceScatter,
  kPointToPoint,
};

struct Operation {
  const char* name;
  Shape shape;
};

/// Nothing for an operator that the guard leaves alone.
inline std::optional<Operation> describe(const c10::FunctionSchema& schema) {
  // A name that is part of another comes after it.
  constexpr std::array<std::pair<std::string_view, Operation>, 11> kOperations = {{
      {"allreduce", {"all_reduce", Shape::kSymmetric}},
      {"allgather", {"all_gather", Shape::kSymmetric}},
      {"alltoall", {"all_to_all", Shape::kSymmetric}},
      {"reduce_scatter", {"reduce_scatter", Shape::kReduceScatter}},
      {"::broadcast", {"broadcast", Shape::kRooted}},
      {"::reduce", {"reduce", Shape::kRooted}},
      {"::gather", {"gather", Shape::kRooted}},
      {"::scatter", {"scatter", Shape::kRooted}},
      {"::barrier", {"barrier", Shape::kBarrier}},
      {"::send", {"send", Shape::kPointToPoint}},
      {"::recv", {"recv", Shape::kPointToPoint}},
  }};
  if (!schema.argumentIndexWithName("process_group") || schema.returns().empty()) return {};
  for (const auto& [part, operation] : kOperations) {
    if (schema.name().find(part) != std::string::npos) return operation;
  }
  return {};
}

struct Call {
  Operation operation{};
  c10d::ProcessGroup* group = nullptr;
  c10::Device device = c10::kCPU;
  bool has_own_timeout = false;
  bool is_synchronous = false;
};

/// Finds the arguments by name, since their positions differ between releases.
class CallReader {
 public:
  CallReader(const c10::FunctionSchema& schema, Operation operation)
      : operation_(operation),
        count_(schema.arguments().size()),
        group_(schema.argumentIndexWithName("process_group").value_or(0)),
        timeout_(schema.argumentIndexWithName("timeout")),
        is_async_(schema.argumentIndexWithName("async_op")) {}

  [[nodiscard]] Call read(const c10::Stack& stack, c10::DeviceType device_type) const {
    const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, count_);
    Call call{operation_, object_in<c10d::ProcessGroup>(arguments[group_]), device_type};
    call.has_own_timeout = timeout_ && arguments[*timeout_].toInt() >= 0;
    call.is_synchronous = is_async_ && !arguments[*is_async_].toBool();
    for (const c10::IValue& argument : arguments) {
      if (device_type == c10::kCPU || find_device(argument, call.device)) break;
    }
    return call;
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): lists of lists, no deeper.
  static bool find_device(const c10::IValue& value, c10::Device& device) {
    if (value.isList())
      return !value.toListRef().empty() && find_device(value.toListRef()[0], device);
    if (!value.isTensor() || !value.toTensor().defined()) return false;
    if (value.toTensor().device().type() != device.type()) return false;
    device = value.toTensor().device();
    return true;
  }

  Operation operation_;
  std::size_t count_;
  int group_;
  std::optional<int> timeout_;
  std::optional<int> is_async_;
};

}  // namespace tracewick::guard_adapter
