#pragma once

// Takes one collective from its call to its end.

#include <memory>
#include <thread>
#include <utility>

#include "guard/api.h"
#include "sources/torch/adapters/guard/guarded_backend.hpp"
#include "sources/torch/adapters/guard/notices.hpp"
#include "sources/torch/adapters/guard/operations.hpp"
#include "sources/torch/adapters/guard/streams.hpp"
#include "sources/torch/adapters/guard/waited_work.hpp"

namespace tracewick::guard_adapter {

/// The guard times a collective only while this object lives, so work that a back end drops is
/// never taken for a hang.
class InFlight {
 public:
  InFlight(std::shared_ptr<GuardedBackend> backend, Operation operation, Millis timeout)
      : backend_(std::move(backend)),
        number_(tw_guard_issued(backend_->group(), operation.name,
                                operation.shape == Shape::kRooted, timeout.count())) {}
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;
  ~InFlight() {
    if (!has_ended_) tw_guard_finished(backend_->group(), number_, false);
    // A future keeps its callbacks, and so us, until the last of them has returned.
    if (ended_on_worker_) tw_guard_callbacks_returned(backend_->group());
  }

  /// Runs as the first callback of the collective's future.
  void end(c10::ivalue::Future& future) {
    if (future.hasError()) backend_->explain(future.exception_ptr());
    has_ended_ = true;
    ended_on_worker_ = backend_->is_gloo() && std::this_thread::get_id() != issuer_;
    tw_guard_finished(backend_->group(), number_, ended_on_worker_);
  }

 private:
  std::shared_ptr<GuardedBackend> backend_;
  std::uint64_t number_;
  std::thread::id issuer_ = std::this_thread::get_id();
  bool has_ended_ = false;
  bool ended_on_worker_ = false;
};

/// Lives while the back end is called.
class GuardedCall {
 public:
  GuardedCall(std::shared_ptr<GuardedBackend> backend, const Call& call)
      : backend_(std::move(backend)), call_(call) {}
  GuardedCall(const GuardedCall&) = delete;
  GuardedCall& operator=(const GuardedCall&) = delete;
  ~GuardedCall() {
    if (is_raised_) attempt([&] { backend_->timeout().restore(); });
  }

  void before() {
    if (is_left_to_torch()) return;
    if (call_.has_own_timeout && TW_TORCH_SINCE(2, 9)) {
      say_unprotected_once<Occasion::kOwnTimeout>("a collective that has a time-out of its own");
      // Track it anyway, so that all ranks number collectives alike and none behind it seems to
      // hang.
      constexpr std::chrono::hours kNoTimeout{24 * 365};
      timeout_ = kNoTimeout;
    } else {
      is_raised_ = backend_->timeout().raise(backend_->group());
      if (!is_raised_) return;
      timeout_ = backend_->timeout().get();
    }
    is_followed_ = true;
    // NCCL's barrier may block inside the call, so time it from now, unless NCCL must still
    // connect, which torch does not time.
    if (!backend_->is_gloo() && is_barrier() && backend_->is_connected()) begin();
  }

  /// `result` is the operator's last return value, which is its work.
  void after(const c10::IValue& result) {
    if (!is_followed_) return;
    backend_->note_connected();
    auto* const work = object_in<c10d::Work>(result);
    if (!backend_->is_gloo()) return work != nullptr ? follow_nccl(*work) : follow_stream();
    if (work == nullptr) return;
    // Gloo completes the result only after the job's own callbacks, which may take any time.
    if (call_.operation.shape != Shape::kReduceScatter) return follow(*work->getFuture());
#if TW_TORCH_SINCE(2, 16)
    follow(*work->getFutureResult());
#else
    result.toObjectRef().setSlot(0, c10::IValue::make_capsule(timed_while_waited(*work)));
#endif
  }

 private:
  [[nodiscard]] bool is_barrier() const { return call_.operation.shape == Shape::kBarrier; }

  [[nodiscard]] bool is_left_to_torch() const {
    if (call_.operation.shape == Shape::kPointToPoint) {
      say_unprotected_once<Occasion::kPointToPoint>("point-to-point calls");
      return true;
    }
    if (backend_->is_gloo()) return false;
    if (backend_->kind() == Kind::kClassicNccl && call_.is_synchronous && !is_barrier() &&
        !StreamWatch::is_possible()) {
      say_unprotected_once<Occasion::kSynchronous>("synchronous collectives on this device");
      return true;
    }
    return is_capturing(call_.device);  // What is captured runs only when the graph is replayed.
  }

  const std::shared_ptr<InFlight>& begin() {
    if (!flight_) flight_ = std::make_shared<InFlight>(backend_, call_.operation, timeout_);
    return flight_;
  }

  void follow(c10::ivalue::Future& end) {
    begin();
    end.addCallback(
        [flight = std::move(flight_)](c10::ivalue::Future& future) { flight->end(future); },
        /*uses_future=*/false);
  }

  void follow_nccl(c10d::Work& work) {
    const c10::intrusive_ptr<c10::ivalue::Future> end = work.getFutureResult();
    // We and the work hold two references, and the classic watchdog a third. Within a batch or a
    // capture the watchdog gets none, and nobody will complete the future.
    const bool is_watched = backend_->kind() != Kind::kClassicNccl || end.use_count() > 2;
    if (is_watched || end->completed()) follow(*end);
  }

  void follow_stream() {
    begin();
    if (is_barrier() && backend_->kind() == Kind::kClassicNccl) return;  // It has waited.
    if (!StreamWatch::is_possible()) throw std::runtime_error("a collective returned no work");
    StreamWatch::instance().hold_until_done(call_.device, std::move(flight_));
  }

  [[nodiscard]] c10::intrusive_ptr<c10d::Work> timed_while_waited(c10d::Work& work) const {
    const auto around = [backend = backend_, operation = call_.operation,
                         timeout = timeout_](const std::function<bool()>& wait) {
      // Gloo's destructor would not wait for us here, so hold the back end alive.
      const c10::intrusive_ptr<c10d::Backend> gloo = backend->hold();
      if (!gloo) return wait();
      const InFlight flight(backend, operation, timeout);
      try {
        return wait();
      } catch (const std::exception&) {
        backend->explain(std::current_exception());
        throw;
      }
    };
    return c10::make_intrusive<WaitedWork>(c10::intrusive_ptr<c10d::Work>::reclaim_copy(&work),
                                           around);
  }

  std::shared_ptr<GuardedBackend> backend_;
  Call call_;
  Millis timeout_{};
  bool is_raised_ = false;
  bool is_followed_ = false;
  std::shared_ptr<InFlight> flight_;
};

}  // namespace tracewick::guard_adapter
