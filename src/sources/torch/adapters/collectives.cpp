// Sees every c10d operator on its way through torch's dispatcher, whoever calls it: Python, DDP's
// reducer or a functional collective. Built like operators.cpp. Keep it C++17.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/api.h"
#include "sources/torch/adapters/completion.hpp"

namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

tw_collective_kind kind_of(std::string_view name) {
  // A name that is part of another comes after it.
  constexpr std::array<std::pair<std::string_view, tw_collective_kind>, 11> kKinds = {{
      {"allreduce", TW_ALL_REDUCE},
      {"allgather", TW_ALL_GATHER},
      {"reduce_scatter", TW_REDUCE_SCATTER},
      {"alltoall", TW_ALL_TO_ALL},
      {"broadcast", TW_BROADCAST},
      {"reduce", TW_REDUCE},
      {"gather", TW_GATHER},
      {"scatter", TW_SCATTER},
      {"barrier", TW_BARRIER},
      {"send", TW_SEND},
      {"recv", TW_RECEIVE},
  }};
  for (const auto& [part, kind] : kKinds) {
    if (contains(name, part)) return kind;
  }
  return TW_OTHER_COLLECTIVE;
}

struct Tensors {
  std::int64_t bytes = 0;  ///< Negative if one of them has no plain size.
  c10::Device device = c10::kCPU;
  bool are_fake = false;

  // NOLINTNEXTLINE(misc-no-recursion): lists of lists, no deeper.
  void add(const c10::IValue& value) {
    if (value.isList()) {
      for (const c10::IValue& member : value.toListRef()) add(member);
    }
    if (!value.isTensor() || !value.toTensor().defined()) return;
    const c10::TensorImpl& body = *value.toTensor().unsafeGetTensorImpl();
    if (!body.is_cpu()) device = body.device();
    are_fake = are_fake || body.is_meta() || body.has_symbolic_sizes_strides();
    const bool is_plain = bytes >= 0 && !are_fake && !body.is_sparse();
    bytes = is_plain ? bytes + (body.numel() * static_cast<std::int64_t>(body.itemsize())) : -1;
  }
};

/// Gloo's work carries the debug info of the call that made it to the thread that runs it.
struct Issued final : c10::DebugInfoBase {
  explicit Issued(std::uint64_t collective) : id(collective) {}
  std::uint64_t id;
};

c10::DebugInfoKind issued_slot() { return c10::DebugInfoKind::TEST_INFO_2; }

class Observer final : public c10::OperatorKernel {
 public:
  explicit Observer(const c10::FunctionSchema& schema)
      : kind_(kind_of(schema.name())), blocks_(schema.returns().empty()) {
    for (const c10::Argument& argument : schema.arguments()) {
      roles_.push_back(role_of(argument.name()));
    }
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const c10::DispatchKeySet rest = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                                                c10::DispatchKey::BackendSelect);
    const bool is_real = !keys.has_backend(c10::BackendComponent::MetaBit);
    tw_collective call{nullptr, 0, 0, -1, 0, kind_, false, false};
    c10::Device device = c10::kCPU;
    const std::uint64_t id = is_real && tw_epoch() != 0 ? issue(*stack, call, device) : 0;
    if (id == 0) return op.redispatchBoxed(rest, stack);

    const c10::DebugInfoGuard guard(issued_slot(), std::make_shared<Issued>(id));
    if (blocks_) tw_note_collective(id, TW_COLLECTIVE_STARTED);
    try {
      op.redispatchBoxed(rest, stack);
    } catch (...) {
      tw_note_collective(id, TW_COLLECTIVE_FAILED);
      tw_note_collective(id, TW_COLLECTIVE_RETURNED);
      throw;
    }
    if (blocks_) tw_note_collective(id, TW_COLLECTIVE_ENDED);
    if (!blocks_ && call.is_asynchronous) tracewick::follow_completion(id, stack->back(), device);
    tw_note_collective(id, TW_COLLECTIVE_RETURNED);
  }

 private:
  enum class ArgumentUse : std::uint8_t { kNone, kGroup, kInput, kOutput, kInPlace, kPeer, kTag };

  /// By name, since the positions differ between releases.
  [[nodiscard]] ArgumentUse role_of(std::string_view name) const {
    if (name == "process_group") return ArgumentUse::kGroup;
    if (name == "root_rank" || name == "src" || name == "dst") return ArgumentUse::kPeer;
    if (name == "tag") return ArgumentUse::kTag;
    if (contains(name, "split")) return ArgumentUse::kNone;
    if (contains(name, "input") || (name == "tensors" && kind_ == TW_SEND))
      return ArgumentUse::kInput;
    if (contains(name, "output") || (name == "tensors" && kind_ == TW_RECEIVE))
      return ArgumentUse::kOutput;
    return name == "tensors" || name == "tensor" ? ArgumentUse::kInPlace : ArgumentUse::kNone;
  }

  [[nodiscard]] std::uint64_t issue(const c10::Stack& stack, tw_collective& call,
                                    c10::Device& device) const {
    Tensors inputs;
    Tensors outputs;
    const c10::IValue* value = &stack[stack.size() - roles_.size()];
    for (const ArgumentUse role : roles_) {
      if (role == ArgumentUse::kInput || role == ArgumentUse::kInPlace) inputs.add(*value);
      if (role == ArgumentUse::kOutput || role == ArgumentUse::kInPlace) outputs.add(*value);
      if (role == ArgumentUse::kPeer && value->isInt())
        call.peer = static_cast<int>(value->toInt());
      if (role == ArgumentUse::kTag && value->isInt()) call.tag = static_cast<int>(value->toInt());
      if (role == ArgumentUse::kGroup)
        call.group = tracewick::object_in<torch::CustomClassHolder>(*value);
      ++value;
    }
    if (inputs.are_fake || outputs.are_fake) return 0;
    if (kind_ != TW_BARRIER) {  // A barrier's tensor only chooses the back end.
      call.input_bytes = inputs.bytes;
      call.output_bytes = outputs.bytes;
    }
    device = inputs.device.is_cpu() ? outputs.device : inputs.device;
    call.has_device_tensors = !device.is_cpu();
    return tw_issue_collective(&call);
  }

  tw_collective_kind kind_;
  bool blocks_;
  std::vector<ArgumentUse> roles_;
};

struct Piece final : at::ObserverContext {
  explicit Piece(std::uint64_t collective) : id(collective) {}
  std::uint64_t id;
};

std::unique_ptr<at::ObserverContext> begin_piece(const at::RecordFunction& range) {
  const std::string_view name = range.name();
  const std::string_view backend = name.substr(0, name.find(':'));
  // Other back ends' ranges cover only the enqueueing.
  if (backend != "gloo" && backend != "mpi") return nullptr;
  const auto* issued = dynamic_cast<const Issued*>(c10::ThreadLocalDebugInfo::get(issued_slot()));
  if (issued == nullptr) return nullptr;
  tw_note_collective(issued->id, TW_COLLECTIVE_STARTED);
  return std::make_unique<Piece>(issued->id);
}

void end_piece(const at::RecordFunction& /*range*/, at::ObserverContext* context) {
  if (context == nullptr) return;
  // Gloo's thread ends the range of failed work from inside its handler.
  tw_note_collective(static_cast<const Piece*>(context)->id,
                     std::current_exception() ? TW_COLLECTIVE_FAILED : TW_COLLECTIVE_ENDED);
}

/// Never undone, since the dispatcher must not change while other threads call through it.
void observe_operators() {
  static auto& registrations = *new std::vector<c10::RegistrationHandleRAII>;
  if (!registrations.empty()) return;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.name.rfind("c10d::", 0) != 0) continue;  // NOLINT(modernize-use-starts-ends-with)
    const auto op = dispatcher.findSchema(name);
    if (!op || !op->schema().argumentIndexWithName("process_group") ||
        op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect)) {
      continue;
    }
    registrations.push_back(dispatcher.registerImpl(
        name, c10::DispatchKey::BackendSelect,
        c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Observer>(op->schema())),
        std::nullopt, nullptr, "tracewick"));
  }
}

at::CallbackHandle pieces = 0;

}  // namespace

extern "C" [[gnu::visibility("default")]] int tracewick_attach() {
  try {
    observe_operators();
    pieces = at::addGlobalCallback(
        at::RecordFunctionCallback(begin_piece, end_piece).scopes({at::RecordScope::USER_SCOPE}));
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() { at::removeCallback(pieces); }
