#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

namespace tracewick::cpython {

using Address = std::uintptr_t;

/// Reads this process's memory through the kernel, so that freed memory cannot crash the job.
/// Frames lie side by side, so it caches the last blocks read.
class OwnMemory {
 public:
  bool copy(Address from, void* to, std::size_t size) {
    const iovec local{to, size};
    const iovec remote{reinterpret_cast<void*>(from), size};  // NOLINT(performance-no-int-to-ptr)
    const ssize_t copied = process_vm_readv(pid_, &local, 1, &remote, 1, 0);
    is_allowed_ = copied >= 0 || errno == EFAULT;
    return std::cmp_equal(copied, size);
  }

  /// Returns 0 if `address` is unreadable or not aligned.
  template <typename Value = Address>
  Value at(Address address) {
    Value value{};
    const Address start = address - (address % kBlockBytes);
    if (start == 0 || address % sizeof value != 0) return value;
    auto* block = std::ranges::find(blocks_, start, &Block::start);
    if (block == blocks_.end()) {
      block = blocks_.begin() + (next_++ % blocks_.size());
      block->start = copy(start, block->bytes.data(), kBlockBytes) ? start : 0;
    }
    if (block->start != 0) std::memcpy(&value, &block->bytes[address - start], sizeof value);
    return value;
  }

  [[nodiscard]] bool is_allowed() const { return is_allowed_; }

 private:
  static constexpr std::size_t kBlockBytes = 2048;
  struct Block {
    Address start = 0;
    std::array<char, kBlockBytes> bytes;
  };

  pid_t pid_ = getpid();
  std::array<Block, 6> blocks_;
  std::size_t next_ = 0;
  bool is_allowed_ = true;
};

}  // namespace tracewick::cpython
