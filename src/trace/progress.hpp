#pragma once

#include <atomic>
#include <cstdint>

namespace tracewick::trace {

/// The progress of a long task, in bytes of input. Another thread draws it.
class Progress {
 public:
  void expect(std::uint64_t amount) { total_.fetch_add(amount, std::memory_order_relaxed); }
  void advance(std::uint64_t amount) { done_.fetch_add(amount, std::memory_order_relaxed); }

  [[nodiscard]] double fraction() const {
    const auto total = static_cast<double>(total_.load(std::memory_order_relaxed));
    return total == 0 ? 0 : static_cast<double>(done_.load(std::memory_order_relaxed)) / total;
  }

 private:
  std::atomic<std::uint64_t> total_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace tracewick::trace
