// Puts the collectives of torch's process groups under the guard. Not part of our build: it is
// installed as source, and hooks/adapters.py compiles it against the user's torch. Keep it C++17.
//
// A back end copies its time-out into each piece of work, and it cannot be changed afterwards. So
// our kernels raise it while a collective is issued, and the guard enforces the user's own.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "guard/api.h"
#include "recorder/api.h"
#include "sources/torch/adapters/guard/gloo_workers.hpp"
#include "sources/torch/adapters/guard/guarded_call.hpp"
#include "sources/torch/adapters/guard/guarded_groups.hpp"
#include "sources/torch/adapters/guard/job_store.hpp"
#include "sources/torch/adapters/guard/kernels.hpp"

namespace {

using namespace tracewick::guard_adapter;

class GuardingKernel final : public c10::OperatorKernel {
 public:
  GuardingKernel(CallReader reader, c10::DeviceType device_type, c10::KernelFunction original)
      : reader_(reader), device_type_(device_type), original_(std::move(original)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    std::optional<GuardedCall> guarded;
    attempt([&] {
      const Call call = reader_.read(*stack, device_type_);
      if (auto backend = GuardedGroups::instance().find(call.group, device_type_)) {
        guarded.emplace(std::move(backend), call).before();
      }
    });
    original_.callBoxed(op, keys, stack);
    attempt([&] {
      if (guarded) guarded->after(stack->back());
    });
  }

 private:
  CallReader reader_;
  c10::DeviceType device_type_;
  c10::KernelFunction original_;
};

/// Null if it cannot be guarded.
std::shared_ptr<GuardedBackend> guard_backend(c10d::Backend& backend, const std::string& name,
                                              const tw_guard_membership& membership) {
  if (const std::string reason = obstacle(backend); !reason.empty()) {
    say_unprotected(reason);
    return nullptr;
  }
#if !TW_TORCH_SINCE(2, 9)
  if (!name_gloo_workers(backend)) {
    say_unprotected("a Gloo group whose threads it cannot find");
    return nullptr;
  }
#endif
  auto guarded = std::make_shared<GuardedBackend>(backend, name);
  return guarded->join(membership) ? guarded : nullptr;
}

void guard_group(const std::string& name, const tw_guard_membership& membership) {
  GuardedGroups::instance().drop_destroyed();
  const c10::intrusive_ptr<c10d::ProcessGroup> group = c10d::resolve_process_group(name);
  if (!group->hasBackends()) return say_unprotected("process groups of a class of their own");
  std::vector<std::shared_ptr<GuardedBackend>> known;  // One back end may serve several devices.
  for (const c10::Device device : group->getDeviceTypes()) {
    const c10::intrusive_ptr<c10d::Backend> backend = group->getBackend(device.type());
    // NOLINTNEXTLINE(modernize-use-ranges): C++17.
    const auto same = std::find_if(known.begin(), known.end(),
                                   [&](const auto& entry) { return entry->is(backend.get()); });
    auto guarded = same != known.end() ? *same : guard_backend(*backend, name, membership);
    if (!guarded) continue;
    known.push_back(guarded);
    GuardedGroups::instance().add(group, device.type(), std::move(guarded));
  }
}

}  // namespace

/// Guards the job whose default group has this name.
extern "C" [[gnu::visibility("default")]] void tracewick_connect(const char* name, int rank) {
  const tw_guard_trace trace{[](const char* text) {
                               return tw_begin_span(TW_SPAN_PHASE, 0,
                                                    tracewick::as_text(std::string_view(text)),
                                                    tw_ticks());
                             },
                             tw_end_span};
  attempt([&] {
    tw_guard_connect(JobStore::of(*c10d::resolve_process_group(name)), rank, trace);
    wrap_kernels<GuardingKernel>();
  });
}

extern "C" [[gnu::visibility("default")]] void tracewick_disconnect() {
  attempt([] {
    StreamWatch::instance().release_all();
    GuardedGroups::instance().drop_destroyed();
  });
  tw_guard_disconnect();
}

extern "C" [[gnu::visibility("default")]] void tracewick_guard_group(const char* name,
                                                                     const char* label,
                                                                     const int* ranks, int size,
                                                                     std::int64_t cap_ns,
                                                                     double fudge_percent) {
  tw_guard_membership membership{};
  membership.label = label;
  membership.ranks = ranks;
  membership.size = size;
  membership.cap_ns = cap_ns;
  membership.fudge_percent = fudge_percent;
  attempt([&] { guard_group(name, membership); });
}
