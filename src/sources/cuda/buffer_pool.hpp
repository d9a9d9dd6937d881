#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace tracewick::cuda {

/// The buffers that CUPTI fills. The job's threads only take and return them here.
class BufferPool {
 public:
  /// A kill loses each buffer that holds unfinished work, so they are small: 2,000 launches.
  static constexpr std::size_t kBytes = std::size_t{512} << 10U;
  static constexpr std::size_t kMostBuffers = 128;
  static constexpr std::size_t kSpareBytes = std::size_t{16} << 10U;

  using Bytes = std::span<std::uint8_t>;

  /// Empty if all are in use.
  Bytes lend() {
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) return owned_.size() < kMostBuffers ? allocate(kBytes) : Bytes();
    const Bytes buffer(free_.back(), kBytes);
    free_.pop_back();
    return buffer;
  }

  /// Beyond the limit, for a CUPTI that may not be refused. It is freed once decoded.
  Bytes lend_spare() {
    const std::scoped_lock lock(mutex_);
    return allocate(kSpareBytes);
  }

  /// False for a buffer that another profiler lent.
  bool take_back(Bytes records) {
    const std::scoped_lock lock(mutex_);
    if (!owned_.contains(records.data())) return false;
    filled_.push_back(records);
    return true;
  }

  /// The oldest. Pass it to `recycle` afterwards.
  std::optional<Bytes> next_filled() {
    const std::scoped_lock lock(mutex_);
    if (filled_.empty()) return std::nullopt;
    const Bytes records = filled_.front();
    filled_.pop_front();
    return records;
  }

  void recycle(Bytes records) {
    const std::scoped_lock lock(mutex_);
    if (owned_.at(records.data()).size == kBytes) return free_.push_back(records.data());
    owned_.erase(records.data());
  }

 private:
  struct Owned {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): its pages stay untouched until CUPTI fills them.
    std::unique_ptr<std::uint8_t[]> memory;
    std::size_t size;
  };

  Bytes allocate(std::size_t size) {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    Owned owned{std::make_unique_for_overwrite<std::uint8_t[]>(size), size};
    const Bytes buffer(owned.memory.get(), size);
    owned_.emplace(buffer.data(), std::move(owned));
    return buffer;
  }

  std::mutex mutex_;
  std::unordered_map<const std::uint8_t*, Owned> owned_;
  std::vector<std::uint8_t*> free_;
  std::deque<Bytes> filled_;
};

}  // namespace tracewick::cuda
