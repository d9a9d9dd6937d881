#pragma once

#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <utility>
#include <vector>

#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

/// Stands in for work that shows its end only by returning from `wait`, as Gloo's reduce_scatter
/// does before torch 2.16.
class WaitedWork final : public c10d::Work {
 public:
  /// Must call its argument, which does the waiting.
  using Around = std::function<bool(const std::function<bool()>&)>;

  WaitedWork(c10::intrusive_ptr<c10d::Work> work, Around around_first_wait)
      : Work(-1, work->retrieveOpType()),
        work_(std::move(work)),
        around_(std::move(around_first_wait)) {}

  bool wait(Millis timeout) override {
    if (has_waited_.exchange(true)) return work_->wait(timeout);
    return around_([&] { return work_->wait(timeout); });
  }

  bool isCompleted() override { return work_->isCompleted(); }
  bool isSuccess() const override { return work_->isSuccess(); }
  std::exception_ptr exception() const override { return work_->exception(); }
  std::vector<at::Tensor> result() override { return work_->result(); }
  void synchronize() override { work_->synchronize(); }
  void abort() override { work_->abort(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return work_->getFuture(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override {
    return work_->getFutureResult();
  }
  std::uint64_t getSequencenumber() const override { return work_->getSequencenumber(); }

 private:
  c10::intrusive_ptr<c10d::Work> work_;
  Around around_;
  std::atomic<bool> has_waited_{false};
};

}  // namespace tracewick::guard_adapter
