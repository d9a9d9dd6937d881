#pragma once

// Gives each greenlet a stack of its own. Python's hooks do not report a switch, so it comes from
// greenlet's trace function, of which each thread has one.

#include <Python.h>

#include <cstdint>

#include "sources/cpython/transformers.hpp"

namespace tracewick::cpython {

/// Takes the module `greenlet._greenlet`. False, with an exception set, on failure.
bool follow_greenlets(PyObject* module);
/// Sets up the calling thread. Recording a call does this by itself.
void follow_greenlets_on_thread() noexcept;
/// True also where there are no greenlets.
bool is_in_main_greenlet();

struct ImportCall {
  std::uint32_t epoch = 0;
  std::uint32_t depth = 0;
  std::uint64_t start_ticks = 0;
  std::int64_t start_ns = 0;
  const PyFrameObject* frame = nullptr;
};

/// Wrappers such as ZeRO step an inner optimiser; only the outermost call ends a step.
struct OptimizerCall {
  std::uint32_t epoch = 0;
  std::uint32_t depth = 0;
  PyObject* optimizer = nullptr;
};

/// State of running calls. It would be thread-local, but must be swapped on a greenlet switch.
struct GreenletLocals {
  ImportCall import_call;
  OptimizerCall optimizer_call;
  GenerateCall generate_call;
};

GreenletLocals& greenlet_locals();

}  // namespace tracewick::cpython
