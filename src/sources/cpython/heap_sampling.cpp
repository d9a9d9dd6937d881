#include "sources/cpython/heap_sampling.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>

#include "recorder/heap.hpp"
#include "sources/cpython/block_picker.hpp"
#include "sources/cpython/job_settings.hpp"
#include "sources/cpython/objects.hpp"

namespace tracewick::cpython {
namespace {

/// A counting filter of the addresses that the recorder follows, so that most frees skip the
/// lookup.
class FollowedBlocks {
 public:
  [[nodiscard]] bool may_have(const void* block) const {
    return counts_[slot_of(block)].load(std::memory_order_relaxed) != 0;
  }
  void change(const void* block, int by) {
    counts_[slot_of(block)] += by;
    size_ += by;
  }
  void clear() {
    if (size_.exchange(0) == 0) return;
    for (auto& count : counts_) count.store(0, std::memory_order_relaxed);
  }
  /// Picks get rarer as more of them stay alive, which keeps the table sparse.
  [[nodiscard]] std::int64_t least_interval() const {
    constexpr int kBlocksToDouble = 256;
    constexpr std::int64_t kLeastIntervalBytes = 256;
    constexpr int kMostDoublings = 16;
    return kLeastIntervalBytes << std::clamp(size_ / kBlocksToDouble, 0, kMostDoublings);
  }

 private:
  static std::size_t slot_of(const void* block) {
    return (reinterpret_cast<std::uintptr_t>(block) * 0x9E3779B97F4A7C15) >> 48U;
  }

  std::array<std::atomic<std::uint8_t>, 1U << 16U> counts_{};
  std::atomic<int> size_ = 0;
};

constinit FollowedBlocks followed;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is constant.
constinit std::array<BlockPicker, 2> pickers;
/// The recording that the hooks serve. A forked child has another.
std::atomic<std::uint32_t> served_epoch = 0;
std::atomic<tw_heap_interest> served_interest = TW_NO_BLOCKS;
std::atomic<bool> is_change_due = false;

[[gnu::noinline]] void pick_block(tw_heap heap, const void* block, std::size_t bytes) {
  BlockPicker& picker = pickers[heap];
  const std::int64_t weight = picker.pick(bytes, followed.least_interval());
  if (served_epoch == tw_epoch() && tw_note_heap_block(heap, block, weight, picker.take_calls()))
    followed.change(block, 1);
}

[[gnu::noinline]] void look_up_block(const void* block) {
  if (served_epoch == tw_epoch() && tw_note_heap_release(block)) followed.change(block, -1);
}

/// The layout of `PyMemAllocatorEx`, and of NumPy's `PyDataMemAllocator`, whose `free` takes a
/// size.
template <typename... Size>
struct Allocator {
  void* context;
  void* (*malloc)(void*, std::size_t);
  void* (*calloc)(void*, std::size_t, std::size_t);
  void* (*realloc)(void*, void*, std::size_t);
  void (*free)(void*, void*, Size...);
};

/// The hooks keep the real allocator's context, so a thread may see any mix of old and new
/// functions.
template <tw_heap kHeap, int kDomain, typename... Size>
struct AllocatorHooks {
  using Table = Allocator<Size...>;
  static inline Table real{};
  static inline bool is_in_chain = false;

  static void* allocated(void* block, std::size_t bytes) {
    if (block != nullptr && !pickers[kHeap].passes_over(bytes)) [[unlikely]] {
      pick_block(kHeap, block, bytes);
    }
    return block;
  }
  static void* malloc(void* context, std::size_t bytes) {
    return allocated(real.malloc(context, bytes), bytes);
  }
  static void* calloc(void* context, std::size_t count, std::size_t each) {
    return allocated(real.calloc(context, count, each), count * each);
  }
  static void* realloc(void* context, void* block, std::size_t bytes) {
    if (followed.may_have(block)) look_up_block(block);
    void* const moved = real.realloc(context, block, bytes);
    return is_sampling_heap() ? allocated(moved, bytes) : moved;
  }
  static void free(void* context, void* block, Size... size) {
    if (followed.may_have(block)) [[unlikely]] {
      look_up_block(block);
    }
    real.free(context, block, size...);
  }

  /// The table that should replace `now`. If another tool has wrapped our hooks, `now` stays.
  static Table table_for(tw_heap_interest interest, const Table& now) {
    if (is_in_chain ? now.free != free : interest == TW_NO_BLOCKS) return now;
    if (!is_in_chain) real = now;
    is_in_chain = interest != TW_NO_BLOCKS;
    if (interest == TW_NEW_BLOCKS) return {real.context, malloc, calloc, realloc, free};
    return is_in_chain ? Table{real.context, real.malloc, real.calloc, realloc, free} : real;
  }
};

template <PyMemAllocatorDomain kDomain>
void hook_domain(tw_heap_interest interest) {
  using Hooks = AllocatorHooks<TW_PYTHON_OBJECTS, kDomain>;
  // When tracemalloc stops it restores the allocator that it found, which would drop our hooks.
  if (!Hooks::is_in_chain && is_tracemalloc_on()) {
    is_change_due = interest == TW_NEW_BLOCKS;  // It may be off by the next step.
    return;
  }
  PyMemAllocatorEx table{};
  PyMem_GetAllocator(kDomain, &table);
  table = std::bit_cast<PyMemAllocatorEx>(
      Hooks::table_for(interest, std::bit_cast<Allocator<>>(table)));
  PyMem_SetAllocator(kDomain, &table);
}

/// NumPy's `PyDataMem_Handler`.
struct ArrayHandler {
  std::array<char, 127> name;
  std::uint8_t version;
  Allocator<std::size_t> allocator;
};

/// NumPy's default handler, or null without NumPy 1.22 or later.
ArrayHandler* find_array_handler() {
  constexpr std::size_t kVersionSlot = 211;
  constexpr std::size_t kDefaultHandlerSlot = 306;
  constexpr unsigned kFirstVersionWithHandlers = 0xf;
  const auto pointer_in = [](PyObject* capsule, const char* name) {
    return PyCapsule_IsValid(capsule, name) != 0 ? PyCapsule_GetPointer(capsule, name) : nullptr;
  };
  Reference module = loaded_module("numpy._core._multiarray_umath");
  if (!module) module = loaded_module("numpy.core._multiarray_umath");
  auto* const api =
      static_cast<void**>(pointer_in(stored_attribute(module.get(), "_ARRAY_API").get(), nullptr));
  if (api == nullptr ||
      reinterpret_cast<unsigned (*)()>(api[kVersionSlot])() < kFirstVersionWithHandlers)
    return nullptr;
  auto* const handler = static_cast<ArrayHandler*>(
      pointer_in(*static_cast<PyObject**>(api[kDefaultHandlerSlot]), "mem_handler"));
  return handler != nullptr && handler->version == 1 ? handler : nullptr;
}

void hook_allocators(tw_heap_interest interest) {
  static std::mutex mutex;  // For builds without a GIL.
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || (interest == TW_NO_BLOCKS && served_interest == TW_NO_BLOCKS)) return;
  if (served_epoch.exchange(tw_epoch()) != tw_epoch() || interest == TW_NO_BLOCKS) followed.clear();
  if (served_interest.exchange(interest) != interest) {
    for (BlockPicker& picker : pickers) picker.start();
  }
  hook_domain<PYMEM_DOMAIN_MEM>(interest);
  hook_domain<PYMEM_DOMAIN_OBJ>(interest);
  if (ArrayHandler* const handler = find_array_handler()) {
    using Hooks = AllocatorHooks<TW_NUMPY_ARRAYS, 0, std::size_t>;
    handler->allocator = Hooks::table_for(interest, handler->allocator);
  }
}

void ask_for_change() {
  is_change_due = true;
  Py_AddPendingCall(
      [](void* /*unused*/) {
        follow_heap_interest();
        return 0;
      },
      nullptr);
}

}  // namespace

void offer_heap_sampling() { tw_set_heap_switch(ask_for_change); }

void withdraw_heap_sampling() {
  tw_set_heap_switch(nullptr);
  unhook_heap();
}

void unhook_heap() {
  is_change_due = false;
  hook_allocators(TW_NO_BLOCKS);
}

bool is_sampling_heap() { return served_interest.load(std::memory_order_relaxed) == TW_NEW_BLOCKS; }

void follow_heap_interest() noexcept {
  if (is_change_due.load(std::memory_order_relaxed) && PyErr_Occurred() == nullptr &&
      is_change_due.exchange(false))
    hook_allocators(tw_interest_in_heap());
}

}  // namespace tracewick::cpython
