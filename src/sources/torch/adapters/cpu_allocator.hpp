#pragma once

// Reports CPU tensors' allocations to the recorder. c10's own reports go to a thread-local slot
// that torch.profiler owns, so this wraps the allocator while they are wanted. Keep it C++17.

#include <c10/core/CPUAllocator.h>

#include <cstdint>

#include "sources/torch/adapters/allocation.hpp"

namespace tracewick {

class FollowedAllocator final : public c10::Allocator {
 public:
  static bool turn(bool on) {
    FollowedAllocator& self = instance();
    c10::Allocator* const from = on ? self.real_ : &self;
    c10::Allocator* const to = on ? &self : self.real_;
    if (self.real_deleter_ != nullptr && c10::GetCPUAllocator() == from) c10::SetCPUAllocator(to);
    return c10::GetCPUAllocator() == to;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr data = real_->allocate(bytes);
    if (bytes == 0 || data.get_deleter() != real_deleter_) return data;
    const tw_allocation block = allocated(address_of(data.get_context()), bytes, -1);
    if (tw_note_allocation(&block))
      static_cast<void>(data.compare_exchange_deleter(real_deleter_, release));
    return data;
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    real_->copy_data(to, from, bytes);
  }

 private:
  /// Never destroyed: tensors keep its address.
  static FollowedAllocator& instance() {
    static FollowedAllocator& allocator = *new FollowedAllocator;
    return allocator;
  }

  static std::uint64_t address_of(void* data) { return reinterpret_cast<std::uintptr_t>(data); }

  static void release(void* data) {
    const tw_allocation block = released(address_of(data), 0, -1);
    tw_note_release(&block);
    instance().real_deleter_(data);
  }

  c10::Allocator* real_ = c10::GetCPUAllocator();
  c10::DeleterFnPtr real_deleter_ = real_->raw_deleter();
};

}  // namespace tracewick
