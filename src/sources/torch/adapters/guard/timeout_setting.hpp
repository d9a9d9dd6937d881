#pragma once

// Reads and raises the time-out that a back end gives its collectives.

#include <atomic>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "guard/api.h"
#include "sources/torch/adapters/guard/gloo.hpp"
#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

#if TW_TORCH_SINCE(2, 9)

/// The back end copies its time-out into each collective, so it is raised only during the call.
class TimeoutSetting {
 public:
  explicit TimeoutSetting(c10d::Backend& backend)
      : backend_(backend), options_(backend.getBackendOptions()) {}

  /// The job's own time-out. Safe to call even after the back end is gone.
  [[nodiscard]] Millis get() const {
    const Millis timeout = current();
    return timeout == backstop_.load() ? own_.load() : timeout;
  }

  /// False if the time-out is in effect infinite. Otherwise `restore` must follow.
  bool raise(tw_guard_group* group) {
    const std::scoped_lock lock(mutex_);
    if (const Millis timeout = current(); timeout != backstop_.load()) {
      const Millis backstop(tw_guard_backstop_ms(group, timeout.count()));
      if (backstop == Millis::zero()) return false;
      own_ = timeout;
      backstop_ = backstop;
      backend_.setTimeout(backstop);
    }
    ++calls_;
    return true;
  }

  void restore() {
    const std::scoped_lock lock(mutex_);
    if (--calls_ == 0 && current() == backstop_.load()) backend_.setTimeout(own_);
  }

 private:
  /// The weak reference keeps the options' memory allocated.
  [[nodiscard]] Millis current() const { return options_._unsafe_get_target()->timeout; }

  c10d::Backend& backend_;
  c10::weak_intrusive_ptr<c10d::Backend::Options> options_;
  std::mutex mutex_;
  int calls_ = 0;  ///< Several threads may be issuing.
  std::atomic<Millis> own_{Millis::zero()};
  std::atomic<Millis> backstop_{Millis::min()};
};

#else

/// Only for Gloo. Its threads read the time-out from their context when they get to a collective,
/// so it stays raised. The job cannot change it, and no single call can have its own.
class TimeoutSetting {
 public:
  explicit TimeoutSetting(c10d::Backend& gloo) : gloo_(gloo) {
    if (context_of_ == nullptr || get_ == nullptr || set_ == nullptr) {
      throw std::runtime_error("this build of torch hides Gloo's time-out");
    }
    own_ = get_(context_of_(&gloo, 0).get());
  }

  [[nodiscard]] Millis get() const { return own_; }

  bool raise(tw_guard_group* group) {
    const Millis backstop(tw_guard_backstop_ms(group, own_.count()));
    if (backstop == Millis::zero()) return false;
    std::call_once(raised_, [&] {
      for (int tag = 0; tag < most_gloo_interfaces(); ++tag) {
        set_(context_of_(&gloo_, tag).get(), backstop);
      }
    });
    return true;
  }

  void restore() {}

 private:
  template <typename Function>
  static Function* find(const char* symbol) {
    return find_function<Function>({"libtorch_cpu.so"}, symbol);
  }

  using ContextOf = std::shared_ptr<void>(c10d::Backend*, unsigned);
  using Get = Millis(const void*);
  using Set = void(void*, Millis);
  ContextOf* context_of_ = find<ContextOf>("_ZN4c10d16ProcessGroupGloo10getContextEj");
  Get* get_ = find<Get>("_ZNK4gloo7Context10getTimeoutEv");
  Set* set_ =
      find<Set>("_ZN4gloo7Context10setTimeoutENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE");
  c10d::Backend& gloo_;
  Millis own_{};
  std::once_flag raised_;
};

#endif

}  // namespace tracewick::guard_adapter
