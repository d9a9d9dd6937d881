// Puts the collectives of torch's process groups under the guard. Not part of our build: it is
// installed as source, and hooks/adapters.py compiles it against the user's torch. Keep it C++17.
//
// A back end copies its time-out into each piece of work, and it cannot be changed afterwards. So
// the hooks raise it while a collective is issued, and the guard enforces the user's own.

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <typeinfo>
#include <vector>

#include "guard/api.h"
#include "recorder/api.h"

namespace {

using Millis = std::chrono::milliseconds;
using c10d::HookOpName;

/// By name, since the headers of Gloo and NCCL are not installed with torch.
template <typename Object>
bool has_type(const Object& object, std::string_view mangled) {
  return typeid(object).name() == mangled;
}

void say_unprotected(const std::string& what) {
  tw_guard_say_once(("the guard does not protect " + what + "; torch's time-out applies").c_str());
}

/// The job's store, as guard/api.h wants it.
class JobStore {
 public:
  static tw_guard_store wrap(c10::intrusive_ptr<c10d::Store> store) {
    return {new JobStore(std::move(store)), add, set, has_all, get, release};
  }

 private:
  explicit JobStore(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {
    auto* const prefixed = dynamic_cast<c10d::PrefixStore*>(store_.get());
    const auto base = prefixed != nullptr ? prefixed->getUnderlyingNonPrefixStore() : store_;
    // The job may block its own connection with a long wait.
    needs_clone_ = base && has_type(*base, "N4c10d8TCPStoreE");
    const bool is_shareable =
        base && (has_type(*base, "N4c10d9FileStoreE") || has_type(*base, "N4c10d9HashStoreE"));
    if (!needs_clone_ && !is_shareable) store_.reset();
  }

  template <typename Action>
  static bool with(void* context, const Action& action) {
    auto& self = *static_cast<JobStore*>(context);
    if (!self.store_) return false;
    try {
      if (std::exchange(self.needs_clone_, false)) self.store_ = self.store_->clone();
      action(*self.store_);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static bool add(void* context, const char* key, std::int64_t amount, std::int64_t* sum) {
    return with(context, [&](c10d::Store& store) { *sum = store.add(key, amount); });
  }
  static bool set(void* context, const char* key, const char* value, bool only_if_missing) {
    return with(context, [&](c10d::Store& store) {
      if (!only_if_missing) return store.set(key, std::string(value));
      store.compareSet(key, std::string(), std::string(value));
    });
  }
  static bool has_all(void* context, const char* const* keys, std::size_t count, bool* found) {
    return with(context, [&](c10d::Store& store) { *found = store.check({keys, keys + count}); });
  }
  static bool get(void* context, const char* const* keys, std::size_t count,
                  void (*take)(void*, const char*, std::size_t), void* values) {
    return with(context, [&](c10d::Store& store) {
      for (const auto& value : store.multiGet({keys, keys + count})) {
        take(values, reinterpret_cast<const char*>(value.data()), value.size());
      }
    });
  }
  static void release(void* context) { delete static_cast<JobStore*>(context); }

  c10::intrusive_ptr<c10d::Store> store_;
  bool needs_clone_ = false;
};

struct Operation {
  const char* name = nullptr;  ///< Null if it is no collective.
  bool is_rooted = false;
  /// Gloo builds these from other work, behind a wrapper that has no time-out and no future.
  bool is_wrapped_by_gloo = false;
};

Operation describe(HookOpName operation) {
  switch (operation) {
    case HookOpName::BROADCAST:
      return {"broadcast", true};
    case HookOpName::REDUCE:
      return {"reduce", true};
    case HookOpName::SCATTER:
      return {"scatter", true};
    case HookOpName::GATHER:
      return {"gather", true};
    case HookOpName::BARRIER:
      return {"barrier"};
    case HookOpName::ALLREDUCE:
    case HookOpName::ALLREDUCE_COALESCED:
      return {"all_reduce"};
    case HookOpName::ALLGATHER:
    case HookOpName::ALLGATHER_BASE:
    case HookOpName::ALLGATHER_COALESCED:
    case HookOpName::ALLGATHER_INTO_TENSOR_COALESCED:
      return {"all_gather"};
    case HookOpName::REDUCE_SCATTER:
    case HookOpName::REDUCE_SCATTER_BASE:
    case HookOpName::REDUCE_SCATTER_TENSOR_COALESCED:
      return {"reduce_scatter", false, true};
    case HookOpName::ALLTOALL:
    case HookOpName::ALLTOALL_BASE:
      return {"all_to_all"};
    default:
      return {};
  }
}

/// Gloo's error would blame a closed connection. Everyone who waits gets this same object.
void reword(const std::exception_ptr& failure, const std::string& reason) {
  try {
    std::rethrow_exception(failure);
  } catch (std::runtime_error& error) {
    // Keeps the old text alive for a thread that is reading it.
    [[maybe_unused]] const auto* const kept = new std::runtime_error(error);
    error = std::runtime_error(reason);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the reason is in the log too.
  }
}

std::string_view variable(const char* name, std::string_view otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Gloo cannot abort, but it closes all its connections when any one wait times out.
void close_connections(c10d::Backend& gloo) {
  constexpr int kUnusedTag = 0x7477'0000;
  // The tag chooses among the interfaces, of which a group's options can also give a few.
  const std::string_view named = variable("GLOO_SOCKET_IFNAME", "");
  const int interfaces =
      std::max(4, 1 + static_cast<int>(std::count(named.begin(), named.end(), ',')));
  const at::DisableRecordFunctionGuard unrecorded;
  std::vector<at::Tensor> buffer{at::empty({1}, at::kByte)};
  for (int tag = kUnusedTag; tag < kUnusedTag + interfaces; ++tag) {
    try {
      gloo.recvAnysource(buffer, tag)->wait(Millis(1));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as intended.
    }
  }
}

/// What NCCL's own watchdog calls on a time-out: it dumps the flight recorder and ends the process.
using NcclFailure = void (*)(c10d::Backend*, const std::string&);

NcclFailure find_nccl_failure() {
  constexpr const char* kSymbol =
      "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailureERKNSt7__cxx1112basic_stringIcSt11"
      "char_traitsIcESaIcEEE";
  for (const char* name : {"libtorch_cuda.so", "libtorch_hip.so"}) {
    if (void* const library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      return reinterpret_cast<NcclFailure>(dlsym(library, kSymbol));
    }
  }
  return nullptr;
}

/// Empty if the back end can be guarded.
std::string obstacle(c10d::Backend& backend, bool is_gloo) {
  if (!is_gloo && !has_type(backend, "N4c10d5nccl216ProcessGroupNCCLE")) {
    return "the back end " + backend.getBackendName() + " (" +
           c10::demangle(typeid(backend).name()) + ")";
  }
  if (backend.getBackendOptions()->enable_reconfigure) return "reconfigurable groups";
  if (is_gloo) return "";
  // The other modes raise the error in the job's own threads, which we cannot do.
  const std::string_view handling =
      variable("TORCH_NCCL_ASYNC_ERROR_HANDLING", variable("NCCL_ASYNC_ERROR_HANDLING", "3"));
  if (handling != "1" && handling != "3") return "NCCL with this TORCH_NCCL_ASYNC_ERROR_HANDLING";
  if (variable("TORCH_NCCL_BLOCKING_WAIT", variable("NCCL_BLOCKING_WAIT", "0")) != "0") {
    return "NCCL with TORCH_NCCL_BLOCKING_WAIT";
  }
  return find_nccl_failure() == nullptr ? "NCCL in this build of torch" : "";
}

/// One back end of one group. It owns nothing of torch's, so that it keeps no group alive and may
/// itself be destroyed on any thread. The group's hooks and the work in flight keep it alive.
class GuardedBackend : public std::enable_shared_from_this<GuardedBackend> {
 public:
  GuardedBackend(c10d::Backend& backend, std::string group_name, bool is_gloo)
      : backend_(backend),
        options_(backend.getBackendOptions()),
        group_name_(std::move(group_name)),
        is_gloo_(is_gloo) {}
  GuardedBackend(const GuardedBackend&) = delete;
  GuardedBackend& operator=(const GuardedBackend&) = delete;
  ~GuardedBackend() {
    if (group_ != nullptr) tw_guard_leave(group_);
  }

  bool join(tw_guard_membership membership) {
    const std::string name = is_gloo_ ? "gloo" : "nccl";
    const std::string key = group_name_ + "/" + name;
    const std::string label = std::string(membership.label) + " (" + name + ")";
    membership.key = key.c_str();
    membership.label = label.c_str();
    membership.is_gloo = is_gloo_;
    membership.timeout_ms = [](void* context) {
      const auto& self = *static_cast<const GuardedBackend*>(context);
      const Millis timeout = self.current_timeout();
      return (timeout == self.backstop_.load() ? self.timeout_.load() : timeout).count();
    };
    membership.context = this;
    membership.expire = [](void* self, const char* reason) {
      static_cast<GuardedBackend*>(self)->expire(reason);
    };
    group_ = tw_guard_join(&membership);
    return group_ != nullptr;
  }

  [[nodiscard]] bool is(const c10d::Backend* backend) const { return backend == &backend_; }

  /// False if the collective is left to torch.
  bool raise_timeout(c10::Device device) {
    if (!is_gloo_ && is_capturing(device))
      return false;  // It runs only when the graph is replayed.
    const Millis timeout = current_timeout();
    if (timeout == backstop_.load()) return true;  // Another thread is issuing too.
    const Millis backstop(tw_guard_backstop_ms(group_, timeout.count()));
    if (backstop == Millis::zero()) return false;
    timeout_ = timeout;
    backstop_ = backstop;
    backend_.setTimeout(backstop);
    return true;
  }

  void restore_timeout() {
    if (current_timeout() == backstop_.load()) backend_.setTimeout(timeout_);
  }

  void watch(const Operation& operation, c10d::Work& work) {
    const bool is_wrapped = is_gloo_ && operation.is_wrapped_by_gloo;
    Millis timeout = timeout_;
    if (!is_wrapped &&
        !tw_guard_took_backstop(work.getTimeout().count(), backstop_.load().count())) {
      say_unprotected_once<1>("a collective that has a time-out of its own");
      // Still followed, so that the ranks count alike and nothing behind it is taken for a hang.
      timeout = std::chrono::hours(24 * 365);
    }
    // Gloo completes the result only after the job's own callbacks, which may take any time.
    const c10::intrusive_ptr<c10::ivalue::Future> end =
        is_gloo_ && !is_wrapped ? work.getFuture() : work.getFutureResult();
    const std::uint64_t number =
        tw_guard_issued(group_, operation.name, operation.is_rooted, timeout.count());
    try {
      end->addCallback(
          [self = shared_from_this(), number,
           issuer = std::this_thread::get_id()](c10::ivalue::Future& future) {
            if (self->has_expired_ && future.hasError())
              reword(future.exception_ptr(), self->reason_);
            const bool by_worker = self->is_gloo_ && std::this_thread::get_id() != issuer;
            tw_guard_finished(self->group_, number, by_worker);
          },
          /*uses_future=*/false);
    } catch (const std::exception&) {
      tw_guard_finished(group_, number, false);
      throw;
    }
  }

  template <int kOccasion>
  static void say_unprotected_once(const char* what) {
    static std::atomic<bool> said{false};  // Keeps the guard's lock off the path of a collective.
    if (!said.exchange(true)) say_unprotected(what);
  }

 private:
  /// A weak reference keeps the memory, even of a back end that is gone.
  [[nodiscard]] Millis current_timeout() const { return options_._unsafe_get_target()->timeout; }

  static bool is_capturing(c10::Device device) {
    const c10::impl::VirtualGuardImpl runtime(device.type());
    return runtime.getStream(device.has_index() ? device : runtime.getDevice()).is_capturing();
  }

  /// Null once the job has destroyed it. While it is held, the back end lives.
  [[nodiscard]] c10::intrusive_ptr<c10d::ProcessGroup> registered_group() const {
    if (!c10d::is_process_group_registered(group_name_)) return {};
    c10::intrusive_ptr<c10d::ProcessGroup> group = c10d::resolve_process_group(group_name_);
    for (const c10::Device device : group->getDeviceTypes()) {
      if (is(group->getBackend(device.type()).get())) return group;
    }
    return {};
  }

  void expire(const std::string& reason) {
    if (is_gloo_) {
      if (!has_expired_) reason_ = reason;
      has_expired_ = true;
      // Even Gloo's destructor waits for the work in flight, which cannot finish before we return.
      return close_connections(backend_);
    }
    // On a thread of its own, since it waits for torch's watchdog, which may be waiting for us.
    std::thread([self = weak_from_this().lock(), reason] {
      try {
        const auto group =
            self ? self->registered_group() : c10::intrusive_ptr<c10d::ProcessGroup>();
        if (!group || self->backend_.getError() != c10d::ErrorType::SUCCESS) return;
        find_nccl_failure()(&self->backend_, "timeout - " + reason);
      } catch (const std::exception& error) {
        tw_guard_say_once((std::string("the guard could not end it: ") + error.what()).c_str());
      }
    }).detach();
  }

  c10d::Backend& backend_;
  c10::weak_intrusive_ptr<c10d::Backend::Options> options_;
  std::string group_name_;
  bool is_gloo_;
  tw_guard_group* group_ = nullptr;
  std::string reason_;  ///< Written once, before `has_expired_`.
  std::atomic<bool> has_expired_{false};
  std::atomic<Millis> timeout_{Millis::zero()};
  std::atomic<Millis> backstop_{Millis::min()};
};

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
  constexpr std::int64_t kHookId =
      0x7477'6775'6172'64;  // Late, so that others see the real time-out.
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
