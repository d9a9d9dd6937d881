#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tracewick::readers::imported {

/// A flat table whose keys are hashes already. It is asked three times for every event, where
/// `std::unordered_map` would divide and chase two pointers.
template <typename Value>
class HashTable {
 public:
  /// Valid until the next `insert`.
  Value* find(std::uint64_t hash) {
    Slot& slot = slot_for(hash | 1U);
    return slot.key == 0 ? nullptr : &slot.value;
  }

  /// `hash` must be new.
  Value& insert(std::uint64_t hash, Value value) {
    if (2 * ++size_ > slots_.size()) {
      for (Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.key != 0) slot_for(slot.key) = std::move(slot);
      }
    }
    return (slot_for(hash | 1U) = {hash | 1U, std::move(value)}).value;
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    Value value{};
  };

  Slot& slot_for(std::uint64_t key) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = (key >> 20U) & mask;
    while (slots_[at].key != key && slots_[at].key != 0) at = (at + 1) & mask;
    return slots_[at];
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::size_t size_ = 0;
};

}  // namespace tracewick::readers::imported
