#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace tracewick::cuda {

/// The buffers that CUPTI fills. The job's threads only take and return them here.
class BufferPool {
 public:
  /// Enough for 2,000 launches. A kill loses each buffer with unfinished work, so they are small.
  static constexpr std::size_t kBytes = std::size_t{512} << 10U;
  /// For over a million kernels in flight, as when large graphs are replayed without waiting.
  static constexpr std::size_t kMostBuffers = 512;
  static constexpr std::size_t kMostUnused = 32;
  static constexpr std::size_t kSpareBytes = std::size_t{16} << 10U;

  using Bytes = std::span<std::uint8_t>;

  /// Empty if all are in use.
  Bytes lend() {
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) return owned_.size() < kMostBuffers ? allocate(kBytes) : Bytes();
    const Bytes buffer(free_.back(), kBytes);
    free_.pop_back();
    owned_.at(buffer.data()).loan = ++loans_;
    return buffer;
  }

  /// Exceeds the limit, for an older CUPTI that can crash if refused. It is freed once decoded.
  Bytes lend_spare() {
    const std::scoped_lock lock(mutex_);
    return allocate(kSpareBytes);
  }

  /// False for a buffer that another profiler lent.
  bool take_back(Bytes records) {
    const std::scoped_lock lock(mutex_);
    const auto owned = owned_.find(records.data());
    if (owned == owned_.end()) return false;
    owned->second.loan = 0;
    filled_.push_back(records);
    return true;
  }

  /// The oldest filled buffer. Pass it to `recycle` afterwards.
  std::optional<Bytes> next_filled() {
    const std::scoped_lock lock(mutex_);
    if (filled_.empty()) return std::nullopt;
    const Bytes records = filled_.front();
    filled_.pop_front();
    return records;
  }

  void recycle(Bytes records) {
    std::ranges::fill(records, 0);  // So that `copy_of` never shows an earlier loan's records.
    const std::scoped_lock lock(mutex_);
    if (owned_.at(records.data()).size == kBytes && free_.size() < kMostUnused)
      return free_.push_back(records.data());
    owned_.erase(records.data());
  }

  /// The loan numbers of the buffers that CUPTI holds, oldest first. No number is reused.
  std::vector<std::uint64_t> loans() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::uint64_t> numbers;
    for (const auto& [address, owned] : owned_) {
      if (owned.loan != 0) numbers.push_back(owned.loan);
    }
    std::ranges::sort(numbers);
    return numbers;
  }

  /// Copies a lent buffer, or nothing if it is back. CUPTI may be writing, so a record can be
  /// partial.
  [[gnu::no_sanitize("thread")]] void copy_of(std::uint64_t loan,
                                              std::vector<std::uint64_t>& copy) {
    copy.resize(kBytes / sizeof copy[0]);
    const std::scoped_lock lock(mutex_);
    for (const auto& [address, owned] : owned_) {
      if (owned.loan != loan) continue;
      copy.resize(owned.size / sizeof copy[0]);
      const auto* word = reinterpret_cast<const std::uint64_t*>(address);
      for (std::uint64_t& into : copy) into = __atomic_load_n(word++, __ATOMIC_RELAXED);
      return;
    }
    copy.clear();
  }

 private:
  struct Owned {
    std::unique_ptr<std::uint8_t, decltype(&std::free)> memory;
    std::size_t size;
    std::uint64_t loan;  ///< 0 unless CUPTI holds it.
  };

  Bytes allocate(std::size_t size) {
    // Its pages stay untouched until CUPTI fills them.
    Owned owned{{static_cast<std::uint8_t*>(std::calloc(size, 1)), std::free}, size, ++loans_};
    if (!owned.memory) throw std::bad_alloc();
    const Bytes buffer(owned.memory.get(), size);
    owned_.emplace(buffer.data(), std::move(owned));
    return buffer;
  }

  std::mutex mutex_;
  std::unordered_map<const std::uint8_t*, Owned> owned_;
  std::vector<std::uint8_t*> free_;
  std::deque<Bytes> filled_;
  std::uint64_t loans_ = 0;
};

}  // namespace tracewick::cuda
