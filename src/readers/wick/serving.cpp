#include "readers/wick/serving.hpp"

#include <algorithm>
#include <optional>

#include "format/codec.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::wick {

bool ServingRecords::add(unsigned type, std::string_view payload) {
  if (type == format::Request::kType) {
    const auto request = format::take<format::Request>(payload);
    if (!request || request->source > format::RequestSource::kVllm ||
        request->state > format::RequestState::kFailed) {
      return true;
    }
    if (requests_.empty()) overwritten_requests_ = request->ended_before;
    requests_[std::uint64_t{request->id}] = {*request, std::string(payload)};
    worker_tid_ = request->worker_tid;
    last_time_ = std::max({last_time_, format::Ticks{request->start}, format::Ticks{request->end}});
  } else if (type == format::EngineStep::kType) {
    const auto step = format::take<format::EngineStep>(payload);
    if (!step) return true;
    steps_.push_back(*step);
    last_time_ = std::max(last_time_, format::Ticks{step->end});
  } else {
    return false;
  }
  return true;
}

trace::Serving ServingRecords::resolve(const ClockMap& clock, format::Ticks process_end) const {
  const auto if_known = [&clock](format::Ticks time) {
    return time == 0 ? std::nullopt : std::optional(clock(time));
  };
  trace::Serving serving{
      .overwritten_requests = static_cast<std::int64_t>(overwritten_requests_),
      .overwritten_steps = steps_.empty() ? 0 : static_cast<std::int64_t>(steps_.front().number),
      .worker_tid = worker_tid_};
  for (const auto& [id, entry] : requests_) {
    const auto& [stored, name] = entry;
    const trace::Nanos seen = clock(stored.start);
    const trace::Nanos earlier =
        std::max<trace::Nanos>(0, std::min(trace::Nanos{stored.earlier_ns}, seen - clock(0)));
    const bool has_ended = stored.state != format::RequestState::kUnfinished;
    serving.requests.push_back(
        {.name = trace::valid_utf8(name),
         .source = static_cast<trace::RequestSource>(stored.source),
         .state = static_cast<trace::RequestState>(stored.state),
         .tid = stored.tid,
         .time = {seen - earlier, clock(has_ended ? format::Ticks{stored.end} : process_end)},
         .scheduled = if_known(stored.scheduled),
         .first_token = if_known(stored.first_token),
         .last_token = if_known(stored.last_token),
         .input_tokens = std::int64_t{stored.input_tokens},
         .output_tokens = std::int64_t{stored.output_tokens},
         .sequences = stored.sequences});
  }
  for (const format::EngineStep& stored : steps_) {
    serving.steps.push_back({.number = static_cast<std::int64_t>(stored.number),
                             .time = {clock(stored.start), clock(stored.end)},
                             .prefill_sequences = stored.prefill_sequences,
                             .decode_sequences = stored.decode_sequences,
                             .prefill_tokens = std::int64_t{stored.prefill_tokens},
                             .decode_tokens = std::int64_t{stored.decode_tokens}});
  }
  serving.mend();
  return serving;
}

}  // namespace tracewick::readers::wick
