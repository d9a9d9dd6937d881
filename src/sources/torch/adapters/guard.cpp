// Puts the collectives of torch's process groups under the guard. Not part of our build: it is
// installed as source, and hooks/adapters.py compiles it against the user's torch.
//
// A back end copies its time-out into each piece of work, and it cannot be changed afterwards. So
// the hooks raise it while a collective is issued, and the guard enforces the user's own.

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "guard/api.h"
#include "recorder/api.h"
#include "sources/torch/adapters/guard/guarded_backend.hpp"
#include "sources/torch/adapters/guard/job_store.hpp"

namespace {

using namespace tracewick::guard_adapter;
using c10d::HookOpName;

using Backends = std::vector<std::pair<c10::DeviceType, std::shared_ptr<GuardedBackend>>>;

/// Carries a collective from its pre-hook to its post-hook.
thread_local struct {
  const Backends* group = nullptr;
  std::int64_t id = 0;
  GuardedBackend* backend = nullptr;
} issuing;

std::optional<c10::Device> device_of(const c10d::PreHookArgs& call) {
  for (const auto* tensors : {&call.input_tensors, &call.output_tensors}) {
    for (const at::Tensor& tensor : *tensors) {
      if (tensor.defined()) return tensor.device();
    }
  }
  return call.device;
}

void before(const Backends& backends, const c10d::PreHookArgs& call) {
  issuing.group = nullptr;
  // A call that threw had no post-hook.
  for (const auto& entry : backends) entry.second->restore_timeout();
  if (describe(call.name).name == nullptr) {
    if (call.name == HookOpName::SEND || call.name == HookOpName::RECV) {
      GuardedBackend::say_unprotected_once<0>("point-to-point calls");
    }
    return;
  }
  const std::optional<c10::Device> device = device_of(call);
  for (const auto& [type, backend] : backends) {
    if (device && device->type() == type && backend->raise_timeout(*device)) {
      issuing = {&backends, call.op_id, backend.get()};
    }
  }
}

void after(const Backends& backends, const c10d::PostHookArgs& call) {
  for (const auto& entry : backends) entry.second->restore_timeout();
  if (issuing.group != &backends || issuing.id != call.op_id || !call.work) return;
  issuing.group = nullptr;
  issuing.backend->watch(describe(call.name), *call.work);
}

template <typename Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    static std::atomic<bool> said{false};
    if (said.exchange(true)) return;
    const std::string_view text = error.what();
    const std::string headline(text.substr(0, text.find('\n')));
    tw_guard_say_once(
        ("the guard has failed, so a hang may last until its cap: " + headline).c_str());
  }
}

void guard_group(const std::string& name, const tw_guard_membership& membership) {
  // Late, so that others see the real time-out.
  constexpr std::int64_t kHookId = 0x7477'6775'6172'64;
  const c10::intrusive_ptr<c10d::ProcessGroup> group = c10d::resolve_process_group(name);
  if (!group->hasBackends()) return say_unprotected("process groups of a class of their own");
  const auto backends = std::make_shared<Backends>();
  for (const c10::Device device : group->getDeviceTypes()) {
    const c10::intrusive_ptr<c10d::Backend> backend = group->getBackend(device.type());
    const auto known = std::find_if(backends->begin(), backends->end(), [&](const auto& entry) {
      return entry.second->is(backend.get());
    });
    if (known != backends->end()) {
      backends->emplace_back(device.type(), std::shared_ptr<GuardedBackend>(known->second));
      continue;
    }
    const bool is_gloo = has_type(*backend, "N4c10d16ProcessGroupGlooE");
    if (const std::string reason = obstacle(*backend, is_gloo); !reason.empty()) {
      say_unprotected(reason);
      continue;
    }
    auto member = std::make_shared<GuardedBackend>(*backend, name, is_gloo);
    if (!member->join(membership)) continue;
    backends->emplace_back(device.type(), std::move(member));
  }
  if (backends->empty()) return;
  group->registerPostHook(kHookId, [backends](const c10d::PostHookArgs& call) {
    attempt([&] { after(*backends, call); });
  });
  group->registerPreHook(kHookId, [backends](const c10d::PreHookArgs& call) {
    attempt([&] { before(*backends, call); });
  });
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
    tw_guard_connect(JobStore::wrap(c10d::resolve_process_group(name)->getStore()), rank, trace);
  });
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
