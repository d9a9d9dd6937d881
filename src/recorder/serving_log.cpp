#include "recorder/serving_log.hpp"

#include <unistd.h>

#include <utility>

namespace tracewick::recorder {

static_assert(TW_VLLM_REQUEST == static_cast<int>(format::RequestSource::kVllm));
static_assert(TW_FAILED == static_cast<int>(format::RequestState::kFailed));
static_assert(TW_UNKNOWN_COUNT == format::kUnknownCount);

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

void ServingLog::add(const tw_request& request, std::string_view name, Sampler& sampler) {
  const std::scoped_lock lock(mutex_);
  const bool has_ended = request.state != TW_UNFINISHED;
  const std::uint32_t tid = request.tid;
  // A thread that serves two requests in a row is a worker, and not one made for a single request.
  if (has_ended && tid != 0 && std::exchange(last_tid_, tid) == tid && worker_tid_ == 0 &&
      std::cmp_not_equal(tid, getpid()) && history_.follow_thread(tid)) {
    worker_tid_ = tid;
    sampler.follow_thread(tid);
  }
  const format::Request record{.id = request.id,
                               .ended_before = has_ended ? ended_requests_++ : ended_requests_,
                               .start = request.start,
                               .earlier_ns = request.earlier_ns,
                               .scheduled = request.scheduled,
                               .first_token = request.first_token,
                               .last_token = request.last_token,
                               .end = request.end,
                               .input_tokens = request.input_tokens,
                               .output_tokens = request.output_tokens,
                               .sequences = request.sequences,
                               .tid = tid,
                               .worker_tid = worker_tid_,
                               .source = static_cast<format::RequestSource>(request.source),
                               .state = static_cast<format::RequestState>(request.state)};
  name = name.substr(0, format::kMaxRequestNameBytes);
  if (append(requests_, format::Stream::kRequests, record, name) && has_ended) ++requests_.events;
}

void ServingLog::add(const tw_engine_step& step) {
  const std::scoped_lock lock(mutex_);
  const format::EngineStep record{
      ended_steps_++,        step.start,          step.end,          step.prefill_sequences,
      step.decode_sequences, step.prefill_tokens, step.decode_tokens};
  if (append(steps_, format::Stream::kEngineSteps, record)) ++steps_.events;
}

}  // namespace tracewick::recorder
