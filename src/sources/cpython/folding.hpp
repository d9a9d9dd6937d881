#pragma once

// While a thread compiles, one slice stands for the millions of calls that the compiler makes.

#include <cstdint>
#include <string>
#include <vector>

#include "sources/cpython/exclusive.hpp"
#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

/// The frames under `caller` only announce the compilation, and are left out of the fold.
void fold(PyFrameObject* caller);
void unfold(PyFrameObject* caller);
/// A fold belongs to one greenlet. Takes what an earlier call returned, or 0 for no fold.
std::uint32_t exchange_fold(std::uint32_t fold);

namespace detail {
/// It keeps thread-local storage out of the usual call.
extern Shared<int> folded_threads;
[[gnu::noinline]] bool is_this_thread_folded();
}  // namespace detail

inline bool is_folded() { return detail::folded_threads != 0 && detail::is_this_thread_folded(); }

/// Code whose path holds one of these may be switched off, for all threads, during a fold.
void set_compiler_folders(std::vector<std::string> folders);
[[gnu::noinline]] bool is_compiler_code(PyCodeObject* code) noexcept;

/// Takes a slot on code objects. That must come before the job can take one of its own.
void prepare_folding();

}  // namespace tracewick::cpython
