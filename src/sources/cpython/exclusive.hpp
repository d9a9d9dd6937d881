#pragma once

// Locking for free-threaded CPython. With a GIL it compiles to nothing.

#include <Python.h>

#include <atomic>

namespace tracewick::cpython {

/// Holds one lock for all our tables. Run no Python code under it.
class [[maybe_unused]] Exclusive {
#ifdef Py_GIL_DISABLED
 public:
  // Unlike std::mutex, a PyMutex lets a garbage collection stop the thread that waits for it.
  Exclusive() { PyMutex_Lock(&mutex); }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { PyMutex_Unlock(&mutex); }

 private:
  static inline PyMutex mutex{};
#endif
};

#ifdef Py_GIL_DISABLED
template <typename Value>
using Shared = std::atomic<Value>;
#else
template <typename Value>
using Shared = Value;
#endif

}  // namespace tracewick::cpython
