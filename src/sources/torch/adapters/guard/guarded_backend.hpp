#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "guard/api.h"
#include "sources/torch/adapters/guard/gloo.hpp"
#include "sources/torch/adapters/guard/nccl.hpp"
#include "sources/torch/adapters/guard/timeout_setting.hpp"

namespace tracewick::guard_adapter {

enum class Kind : std::uint8_t { kGloo, kClassicNccl, kNccl2, kOther };

inline Kind kind_of(const c10d::Backend& backend) {
  if (has_type(backend, "N4c10d16ProcessGroupGlooE")) return Kind::kGloo;
  if (has_type(backend, "N4c10d16ProcessGroupNCCLE")) return Kind::kClassicNccl;
  return has_type(backend, "N4c10d5nccl216ProcessGroupNCCLE") ? Kind::kNccl2 : Kind::kOther;
}

template <typename Backend>
auto is_reconfigurable(Backend& backend, int /*preferred*/)
    -> decltype(+backend.getBackendOptions()->enable_reconfigure) {
  return backend.getBackendOptions()->enable_reconfigure;
}
// NOLINTNEXTLINE(google-runtime-int): older releases have no such groups.
inline bool is_reconfigurable(c10d::Backend& /*backend*/, long /*otherwise*/) { return false; }

/// Empty if the back end can be guarded.
inline std::string obstacle(c10d::Backend& backend) {
  const Kind kind = kind_of(backend);
  if (kind == Kind::kOther) {
    return "the back end " + backend.getBackendName() + " (" +
           c10::demangle(typeid(backend).name()) + ")";
  }
  if (is_reconfigurable(backend, 0) != 0) return "reconfigurable groups";
  return kind == Kind::kGloo ? "" : nccl_obstacle(kind == Kind::kClassicNccl);
}

/// One back end of one group. It owns nothing of torch's, so that it keeps no group alive and may
/// itself be destroyed on any thread. The list of groups and the work in flight keep it alive.
class GuardedBackend : public std::enable_shared_from_this<GuardedBackend> {
 public:
  GuardedBackend(c10d::Backend& backend, std::string group_name)
      : backend_(backend),
        kind_(kind_of(backend)),
        timeout_(backend),
        group_name_(std::move(group_name)) {}
  GuardedBackend(const GuardedBackend&) = delete;
  GuardedBackend& operator=(const GuardedBackend&) = delete;
  ~GuardedBackend() {
    if (group_ != nullptr) tw_guard_leave(group_);
  }

  bool join(tw_guard_membership membership) {
    const std::string name = is_gloo() ? "gloo" : "nccl";
    const std::string key = group_name_ + "/" + name;
    const std::string label = std::string(membership.label) + " (" + name + ")";
    membership.key = key.c_str();
    membership.label = label.c_str();
    membership.is_gloo = is_gloo();
    membership.timeout_ms = [](void* self) {
      return static_cast<GuardedBackend*>(self)->timeout_.get().count();
    };
    membership.context = this;
    membership.expire = [](void* self, const char* reason) {
      static_cast<GuardedBackend*>(self)->expire(reason);
    };
    group_ = tw_guard_join(&membership);
    return group_ != nullptr;
  }

  [[nodiscard]] bool is(const c10d::Backend* backend) const { return backend == &backend_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_gloo() const { return kind_ == Kind::kGloo; }
  [[nodiscard]] tw_guard_group* group() const { return group_; }
  TimeoutSetting& timeout() { return timeout_; }

  /// Whether any collective has returned. Until then, NCCL may still have to connect.
  [[nodiscard]] bool is_connected() const { return is_connected_; }
  void note_connected() { is_connected_.store(true, std::memory_order_relaxed); }

  /// Puts our reason in a failure that we have caused.
  void explain(const std::exception_ptr& failure) const {
    if (has_expired_) reword(failure, reason_);
  }

  /// Null once the job has destroyed or aborted the group.
  [[nodiscard]] c10::intrusive_ptr<c10d::Backend> hold() const {
    try {
      const auto group = c10d::resolve_process_group(group_name_);
      for (const c10::Device device : group->getDeviceTypes()) {
        if (auto backend = group->getBackend(device.type()); is(backend.get())) return backend;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is not registered.
    }
    return {};
  }

 private:
  void expire(const std::string& reason) {
    if (is_gloo()) {
      if (!has_expired_) reason_ = reason;
      has_expired_ = true;
      // Even Gloo's destructor waits for the work in flight, which cannot finish before we return.
      return close_connections(backend_);
    }
    // Use a new thread: failing NCCL waits for torch's watchdog, which may be waiting for us.
    std::thread([self = weak_from_this().lock(), reason] {
      try {
        if (!self) return;
        if (const auto nccl = self->hold()) {
          fail_nccl(*nccl, self->kind_ == Kind::kClassicNccl, reason);
        }
      } catch (const std::exception& error) {
        tw_guard_say_once((std::string("the guard could not end it: ") + error.what()).c_str());
      }
    }).detach();
  }

  c10d::Backend& backend_;
  Kind kind_;
  TimeoutSetting timeout_;
  std::string group_name_;
  tw_guard_group* group_ = nullptr;
  std::string reason_;  ///< Written once, before `has_expired_`.
  std::atomic<bool> has_expired_{false};
  std::atomic<bool> is_connected_{false};
};

}  // namespace tracewick::guard_adapter
