#include "recorder/leak_search.hpp"

#include <utility>

#include "recorder/clock.hpp"

namespace tracewick::recorder {

void LeakSearch::end_step(std::int64_t number, std::int64_t bytes_in_use) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_steps_, true)) {
    set_sampling(false);
    tensors_.ledger().forget_sample();
    heap_.ledger().forget_sample();
    growth_ = {};
  }
  constexpr std::int64_t kFirstPaidStep = 3;
  if (tensors_.follows_all()) tensors_.end_step(number);
  keep_to_budget(number >= kFirstPaidStep);
  advance(1, bytes_in_use);
}

void LeakSearch::pass_time(std::int64_t bytes_in_use, bool is_starting_up) {
  // Waiting could deadlock: this thread may hold an allocator's lock that the mutex's owner needs.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || has_steps_) return;
  const std::int64_t now = read_clock(CLOCK_MONOTONIC) / format::kSampledTimeStep;
  const std::int64_t steps = now - std::exchange(time_step_, now);
  constexpr std::chrono::seconds kTimeForAFirstStep{30};
  if (is_starting_up) started_up_ = read_clock(CLOCK_MONOTONIC);
  keep_to_budget(read_clock(CLOCK_MONOTONIC) - started_up_ > kTimeForAFirstStep);
  if (is_starting_up) {
    growth_.start_over();
    set_sampling(false);
  } else if (steps > 0) {
    advance(steps, bytes_in_use);
  }
}

void LeakSearch::advance(std::int64_t steps, std::int64_t bytes_in_use) {
  if (is_sampling_) {
    if (!follows_all_allocations) tensors_.ledger().end_sampled_steps(steps);
    heap_.ledger().end_sampled_steps(steps);
  }
  set_sampling(growth_.wants_next_step(bytes_in_use, tensors_.allocations() + heap_.cost(),
                                       read_clock(CLOCK_MONOTONIC), governor_.is_over_budget()));
}

void LeakSearch::keep_to_budget(bool may_end) {
  if (!tensors_.follows_all()) return;
  if (!may_end) governor_.forgive_debt();
  if (governor_.is_over_budget()) tensors_.close();
  governor_.insist_on_detail(is_sampling_ || tensors_.follows_all());
}

void LeakSearch::set_sampling(bool on) {
  if (on != is_sampling_) governor_.insist_on_detail(on || tensors_.follows_all());
  const bool begins = !std::exchange(is_sampling_, on) && on;
  if (begins) heap_.ledger().begin_sample(!has_steps_);
  heap_.set_sampling(on);
  if (follows_all_allocations) return;
  if (begins) tensors_.ledger().begin_sample(!has_steps_);
  tensors_.set_sampling(on);
}

}  // namespace tracewick::recorder
