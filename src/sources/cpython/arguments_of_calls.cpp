#include "sources/cpython/arguments_of_calls.hpp"

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030C0000

#include <opcode.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sources/cpython/frames.hpp"
#include "sources/cpython/objects.hpp"

namespace tracewick::cpython {
namespace {

using Bytes = std::span<const std::uint8_t>;

Bytes bytes_in(PyObject* bytes) {
  return {reinterpret_cast<const std::uint8_t*>(PyBytes_AS_STRING(bytes)),
          static_cast<std::size_t>(PyBytes_GET_SIZE(bytes))};
}

/// Facts derived from a function's bytecode. A running frame does not store its stack depth.
class CodeFacts {
 public:
  struct Call {
    int depth = 0;  ///< Of the stack, with the function and its arguments on top.
    int arguments = 0;
  };

  CodeFacts(const PyCodeObject* code, Bytes bytecode)
      : bytecode_(bytecode), is_seen_(bytecode.size() / 2) {
    // A generator is sent a first value, which it drops.
    const bool is_resumable =
        (code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)) != 0;
    waiting_.emplace_back(0, is_resumable ? 1 : 0);
    add_handlers(bytes_in(code->co_exceptiontable));
    while (!waiting_.empty()) {
      const auto [start, depth] = waiting_.back();
      waiting_.pop_back();
      follow(code, start, depth);
    }
  }

  bool rebinds_parameter = false;
  std::unordered_map<int, Call> calls;  ///< By the position of each `CALL`.

 private:
  /// An entry is four numbers, in six bits a byte: start, length, target, and depth with a flag.
  void add_handlers(Bytes table) {
    std::vector<int> numbers{0};
    for (const std::uint8_t byte : table) {
      numbers.back() = (numbers.back() * 64) + (byte % 64);
      if ((byte & 64U) == 0) numbers.push_back(0);
    }
    for (std::size_t at = 0; at + 3 < numbers.size(); at += 4)
      waiting_.emplace_back(numbers[at + 2], (numbers[at + 3] / 2) + (numbers[at + 3] % 2) + 1);
  }

  /// 1 for a jump forwards, -1 for one backwards, and 0 for any other instruction.
  static int direction_of(int opcode) {
    switch (opcode) {
      case FOR_ITER:
      case SEND:
      case JUMP_FORWARD:
      case JUMP_IF_FALSE_OR_POP:
      case JUMP_IF_TRUE_OR_POP:
      case POP_JUMP_FORWARD_IF_FALSE:
      case POP_JUMP_FORWARD_IF_TRUE:
      case POP_JUMP_FORWARD_IF_NONE:
      case POP_JUMP_FORWARD_IF_NOT_NONE:
        return 1;
      case JUMP_BACKWARD:
      case JUMP_BACKWARD_NO_INTERRUPT:
      case POP_JUMP_BACKWARD_IF_FALSE:
      case POP_JUMP_BACKWARD_IF_TRUE:
      case POP_JUMP_BACKWARD_IF_NONE:
      case POP_JUMP_BACKWARD_IF_NOT_NONE:
        return -1;
      default:
        return 0;
    }
  }

  static bool ends_block(int opcode) {
    return opcode == RETURN_VALUE || opcode == RAISE_VARARGS || opcode == RERAISE ||
           opcode == JUMP_FORWARD || opcode == JUMP_BACKWARD ||
           opcode == JUMP_BACKWARD_NO_INTERRUPT;
  }

  void follow(const PyCodeObject* code, int at, int depth) {
    for (int extension = 0; at >= 0 && at < std::ssize(is_seen_) && !is_seen_[at]; ++at) {
      is_seen_[at] = true;
      const int opcode = bytecode_[2 * static_cast<std::size_t>(at)];
      const int argument = (extension * 256) + bytecode_[(2 * static_cast<std::size_t>(at)) + 1];
      extension = opcode == EXTENDED_ARG ? argument % (1 << 16) : 0;
      if (opcode == CACHE) continue;
      // The compiler counts the arguments as gone after `PRECALL`, but they stay until `CALL` ends.
      if (opcode == CALL && depth >= 2 && depth + argument <= code->co_stacksize)
        calls[at] = {depth + argument, argument};
      const bool rebinds = opcode == STORE_FAST || opcode == DELETE_FAST || opcode == STORE_DEREF ||
                           opcode == DELETE_DEREF;
      if (rebinds && argument < code->co_argcount + code->co_kwonlyargcount)
        rebinds_parameter = true;
      const int effect = PyCompile_OpcodeStackEffectWithJump(opcode, argument, 0);
      if (effect == PY_INVALID_STACK_EFFECT) return;
      if (const int direction = direction_of(opcode)) {
        waiting_.emplace_back(at + 1 + (direction * argument),
                              depth + PyCompile_OpcodeStackEffectWithJump(opcode, argument, 1));
      }
      if (ends_block(opcode)) return;
      depth += effect;
    }
  }

  Bytes bytecode_;  // These three serve only the constructor.
  std::vector<bool> is_seen_;
  std::vector<std::pair<int, int>> waiting_;
};

Py_ssize_t facts_slot = -1;

/// Cached on the code object. Null if memory runs out.
const CodeFacts* facts_of(PyCodeObject* code) {
  auto* const object = reinterpret_cast<PyObject*>(code);
  void* known = nullptr;
  if (facts_slot < 0 || _PyCode_GetExtra(object, facts_slot, &known) != 0 || known != nullptr)
    return static_cast<const CodeFacts*>(known);
  const Reference bytecode = checked(PyCode_GetCode(code));
  if (!bytecode) return nullptr;
  try {
    auto facts = std::make_unique<CodeFacts>(code, bytes_in(bytecode.get()));
    if (set_code_extra(code, facts_slot, facts.get())) return facts.release();
    PyErr_Clear();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the arguments then stay.
  }
  return nullptr;
}

}  // namespace

void prepare_handing_over() {
  if (facts_slot >= 0) return;
  facts_slot =
      _PyEval_RequestCodeExtraIndex([](void* facts) { delete static_cast<CodeFacts*>(facts); });
}

void take_arguments_from(_PyInterpreterFrame* caller, _PyInterpreterFrame* frame) {
  const CodeFacts* const own = caller == nullptr ? nullptr : facts_of(frame->f_code);
  const CodeFacts* const callers =
      own != nullptr && own->rebinds_parameter ? facts_of(caller->f_code) : nullptr;
  if (callers == nullptr) return;
  const auto call = callers->calls.find(_PyInterpreterFrame_LASTI(caller));
  if (call == callers->calls.end()) return;
  // The stack holds a method and its `self`, or null and a function; then the other arguments.
  const auto [depth, arguments] = call->second;
  const std::span<PyObject*> slots(_PyFrame_Stackbase(caller) + depth - arguments - 2,
                                   arguments + 2);
  const std::size_t function = slots.front() == nullptr ? 1 : 0;
  if (slots[function] != reinterpret_cast<PyObject*>(frame->f_func)) return;
  const std::span<PyObject*> parameters(
      frame->localsplus, frame->f_code->co_argcount + frame->f_code->co_kwonlyargcount);
  for (PyObject*& slot : slots.subspan(function + 1)) {
    if (std::ranges::find(parameters, slot) != parameters.end() && is_temporary(slot))
      Py_SETREF(slot, Py_NewRef(Py_None));
  }
}

}  // namespace tracewick::cpython

#endif
