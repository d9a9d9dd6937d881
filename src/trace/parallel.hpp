#pragma once

#include <cstddef>
#include <functional>

namespace tracewick::trace {

/// The cores that this process may run on.
unsigned available_threads();

/// Runs `work(0)` to `work(count - 1)` on up to `threads` threads, the caller's among them.
/// Starts nothing more after an exception, and rethrows that of the lowest index.
void parallel_for(std::size_t count, unsigned threads,
                  const std::function<void(std::size_t)>& work);

/// Runs both functions, in parallel if `threads` is at least 2.
inline void side_by_side(unsigned threads, const std::function<void()>& first,
                         const std::function<void()>& second) {
  parallel_for(2, threads, [&](std::size_t index) { index == 0 ? first() : second(); });
}

}  // namespace tracewick::trace
