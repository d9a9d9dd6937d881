// Tells the recorder of each block of torch's caching allocator on CUDA or ROCm. It needs the
// vendor's headers, and calls none of its functions. Installed as source. Keep it C++17.

#ifdef USE_ROCM
#include <c10/hip/HIPCachingAllocator.h>
#else
#include <c10/cuda/CUDACachingAllocator.h>
#endif
#include <unistd.h>

#include <atomic>
#include <exception>

#include "sources/torch/adapters/allocation.hpp"
#include "sources/torch/adapters/torch_objects.hpp"

namespace {

#if defined(USE_ROCM) && !TW_TORCH_SINCE(2, 11)
namespace caching = c10::hip::HIPCachingAllocator;
#else
namespace caching = c10::cuda::CUDACachingAllocator;
#endif
using Entry = caching::TraceEntry;

/// torch cannot remove a tracker, so ours acts only in the recording that has this epoch.
std::atomic<std::uint32_t> served_epoch = 0;
std::atomic<int> device_count = 0;
std::atomic<pid_t> owner = 0;

/// The allocator calls this under its lock, on the thread that allocates.
void track(const Entry& entry) {
  if (served_epoch != tw_epoch()) return;
  if (entry.action_ == Entry::ALLOC) {
    const tw_allocation block = tracewick::allocated(entry.addr_, entry.size_, entry.device_);
    tw_note_allocation(&block);
  } else if (entry.action_ == Entry::FREE_REQUESTED) {
    const tw_allocation block = tracewick::released(entry.addr_, entry.size_, entry.device_);
    tw_note_release(&block);
  }
}

bool turn(bool on) try {
  static std::atomic<bool> is_tracking = false;
  // A forked child may have inherited the allocator's lock as held.
  if (!on || owner != getpid() || served_epoch.exchange(tw_epoch()) == tw_epoch()) return true;
  for (int gpu = 0; gpu < device_count; ++gpu) {
    const auto statistics = caching::getDeviceStats(static_cast<c10::DeviceIndex>(gpu));
    if (const std::int64_t bytes = statistics.requested_bytes[0].current; bytes != 0)
      tw_note_earlier_allocations(gpu, bytes);
  }
  if (!is_tracking.exchange(true)) caching::attachAllocatorTraceTracker(track);
  return true;
} catch (const std::exception& error) {
  tw_source_failed("allocations on GPUs are not recorded", error.what());
  return false;
}

}  // namespace

/// Call it once the allocator has been initialised.
extern "C" [[gnu::visibility("default")]] void tracewick_attach(int devices) {
  device_count = devices;
  owner = getpid();
  tw_set_allocation_switch(true, turn);
}

extern "C" [[gnu::visibility("default")]] void tracewick_detach() {
  tw_set_allocation_switch(true, nullptr);
}
