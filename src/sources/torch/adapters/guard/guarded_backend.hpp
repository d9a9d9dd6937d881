#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "guard/api.h"
#include "sources/torch/adapters/guard/back_ends.hpp"
#include "sources/torch/adapters/guard/operations.hpp"

namespace tracewick::guard_adapter {

using Millis = std::chrono::milliseconds;

inline void say_unprotected(const std::string& what) {
  tw_guard_say_once(("the guard does not protect " + what + "; torch's time-out applies").c_str());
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
    // What is captured runs only when the graph is replayed.
    if (!is_gloo_ && is_capturing(device)) return false;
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

}  // namespace tracewick::guard_adapter
