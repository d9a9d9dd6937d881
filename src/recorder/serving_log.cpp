#include "recorder/serving_log.hpp"

#include <unistd.h>

#include <utility>

namespace tracewick::recorder {

template <typename Payload>
bool ServingLog::append(Lease& lease, format::Stream stream, const Payload& payload,
                        std::string_view tail) {
  const std::size_t units = format::units_for<Payload>(tail.size());
  if (lease.room() < units) chunks_.renew(lease, stream, units);
  if (lease.room() < units) {
    losses_.of("no_space").add();
    return false;
  }
  lease.cursor = format::write_typed(lease.cursor, payload, tail);
  return true;
}

void ServingLog::add(format::Request request, std::string_view name, Sampler& sampler) {
  const std::scoped_lock lock(mutex_);
  const bool has_ended = request.state != format::RequestState::kUnfinished;
  const std::uint32_t tid = request.tid;
  // A thread that serves two requests in a row is a worker, and not one made for a single request.
  if (has_ended && tid != 0 && std::exchange(last_tid_, tid) == tid && worker_tid_ == 0 &&
      std::cmp_not_equal(tid, getpid()) && history_.follow_thread(tid)) {
    worker_tid_ = tid;
    sampler.follow_thread(tid);
  }
  request.worker_tid = worker_tid_;
  request.ended_before = has_ended ? ended_requests_++ : ended_requests_;
  name = name.substr(0, format::kMaxRequestNameBytes);
  if (append(requests_, format::Stream::kRequests, request, name) && has_ended) ++requests_.events;
}

void ServingLog::add(format::EngineStep step) {
  const std::scoped_lock lock(mutex_);
  step.number = ended_steps_++;
  if (append(steps_, format::Stream::kEngineSteps, step)) ++steps_.events;
}

}  // namespace tracewick::recorder
