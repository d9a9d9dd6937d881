#pragma once

// Hears from an asynchronous back end, such as NCCL, when a collective has really completed. It
// asks no device and holds no tensor: the back end's own watchdog completes a future. Keep it
// C++17.

#include <ATen/core/ivalue.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <typeinfo>

#include "recorder/api.h"
#include "sources/torch/adapters/torch_objects.hpp"

namespace tracewick {

/// The future that completes when the work does, or null. `getFuture` serves only on the host: on a
/// device it completes as soon as the work is queued.
inline c10::intrusive_ptr<c10::ivalue::Future> future_end_of(c10d::Work& work, bool is_on_host) {
  // Remember the types that throw, since an exception costs more than a collective.
  static std::atomic<const std::type_info*> lacks_result{nullptr};
  static std::atomic<const std::type_info*> lacks_future{nullptr};
  const std::type_info* const type = &typeid(work);
  try {
    if (type != lacks_result) return work.getFutureResult();
  } catch (const std::exception&) {
    lacks_result = type;
  }
  try {
    if (is_on_host && type != lacks_future) return work.getFuture();
  } catch (const std::exception&) {
    lacks_future = type;
  }
  return {};
}

/// Lives in a future's callback, and so dies with a future that nobody completes.
class PendingCall {
 public:
  explicit PendingCall(std::uint64_t id) : id_(id) {
    tw_note_collective(id, TW_COLLECTIVE_PENDING);
  }
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  ~PendingCall() {
    if (!has_ended_) tw_note_collective(id_, TW_COLLECTIVE_ABANDONED);
  }

  void end(c10::ivalue::Future& future) {
    has_ended_ = true;
    // `WorkResult` is 0 for success.
    const bool failed =
        future.hasError() || (future.constValue().isInt() && future.constValue().toInt() != 0);
    tw_note_collective(id_, failed ? TW_COLLECTIVE_FAILED : TW_COLLECTIVE_COMPLETED);
  }

 private:
  std::uint64_t id_;
  bool has_ended_ = false;
};

/// `result` is the operator's last return value. A synchronous call of NCCL returns no work.
inline void follow_completion(std::uint64_t id, const c10::IValue& result,
                              c10::Device device) noexcept try {
  auto* const work = object_in<c10d::Work>(result);
  if (work == nullptr || (!device.is_cpu() && device.has_index() && is_capturing(device))) return;
  const c10::intrusive_ptr<c10::ivalue::Future> end = future_end_of(*work, device.is_cpu());
  if (!end) return;
  // One reference to the work is the result's; two to the future are the work's and ours. A back
  // end that holds neither, like NCCL within a batch or a capture, will never complete it.
  const bool is_kept = c10::raw::intrusive_ptr::use_count(work) > 1 || end.use_count() > 2;
  if (!is_kept && !end->completed()) return;
  end->addCallback([call = std::make_shared<PendingCall>(id)](
                       c10::ivalue::Future& future) { call->end(future); },
                   /*uses_future=*/false);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its completion stays unknown.
}

}  // namespace tracewick
