#pragma once

// While a thread compiles it is "folded": one slice stands for the compiler's millions of calls.

#include <cstdint>
#include <string>
#include <vector>

#include "sources/cpython/exclusive.hpp"
#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

/// The frames under `caller` only announce the compilation, and are left out of the fold.
void fold(PyFrameObject* caller);
void unfold(PyFrameObject* caller);
/// Swaps the fold state on a greenlet switch. `fold` is an earlier result, or 0 for no fold.
std::uint32_t exchange_fold(std::uint32_t fold);

namespace detail {
/// Lets the usual call skip the thread-local check.
extern Shared<int> folded_threads;
[[gnu::noinline]] bool is_this_thread_folded();
}  // namespace detail

inline bool is_folded() { return detail::folded_threads != 0 && detail::is_this_thread_folded(); }

/// During a fold, events may be switched off on all threads for code under these folders.
void set_compiler_folders(std::vector<std::string> folders);
[[gnu::noinline]] bool is_compiler_code(PyCodeObject* code) noexcept;

/// Reserves a slot on code objects. Call it before the job can reserve one.
void prepare_folding();

}  // namespace tracewick::cpython
