#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "format/file.hpp"

namespace tracewick::recorder {

/// Counts in the file's header itself, so that the counts survive a crash.
class LossCounters {
 public:
  class Counter {
   public:
    explicit Counter(std::uint64_t& count) : count_(&count) {}
    void add(std::uint64_t amount = 1) const {
      __atomic_fetch_add(count_, amount, __ATOMIC_RELAXED);
    }

    [[nodiscard]] std::uint64_t* address() const { return count_; }

   private:
    std::uint64_t* count_;
  };

  explicit LossCounters(format::FileHeader& header) : header_(header) {}

  /// Takes a lock; keep the result for a loss that can come with every event.
  Counter of(std::string_view kind) {
    const std::scoped_lock lock(mutex_);
    for (format::LossCounter& slot : header_.losses) {
      if (slot.kind.view().empty()) slot.kind.assign(kind);
      if (slot.kind.view() == kind) return Counter(slot.count);
    }
    return Counter(header_.losses.back().count);  // There are fewer kinds than slots.
  }

 private:
  format::FileHeader& header_;
  std::mutex mutex_;
};

}  // namespace tracewick::recorder
