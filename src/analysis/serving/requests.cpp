#include "analysis/serving/requests.hpp"

#include <algorithm>
#include <optional>

#include "trace/coverage.hpp"

namespace tracewick::analysis::serving {
namespace {

using trace::Request;
using trace::RequestState;

struct RequestLatencyRow {
  std::string name, metric;
  Percentiles percentiles;
  TRACEWICK_FIELDS(name, metric, percentiles)
};

Number time_per_token(const Request& request) {
  const std::int64_t each = request.output_tokens.value_or(0) / request.sequences;
  // Tokens that came all at once have no time between them.
  if (each < 2 || !request.first_token || request.last_token <= request.first_token)
    return std::nullopt;
  return (request.last_token.value_or(0) - *request.first_token) / (each - 1);
}

RequestRow request_row(const Owner& owner, const Request& request) {
  const auto since_start = [&request](std::optional<Nanos> time) {
    return time ? Number(*time - request.time.start) : std::nullopt;
  };
  return {.owner = owner,
          .name = request.name,
          .source = request.source,
          .state = request.state,
          .tid = unless_zero(request.tid),
          .start_ns = request.time.start,
          .duration_ns = request.time.length(),
          .queue_ns = since_start(request.scheduled),
          .first_token_ns = since_start(request.first_token),
          .per_token_ns = time_per_token(request),
          .input_tokens = request.input_tokens,
          .output_tokens = request.output_tokens,
          .sequences = request.sequences};
}

ServerRow server_row(const Owner& owner, const trace::Serving& serving) {
  ServerRow row{.owner = owner,
                .worker_tid = unless_zero(serving.worker_tid),
                .overwritten = serving.overwritten_requests,
                .start_ns = serving.requests.front().time.start};
  trace::Coverage busy;
  for (const Request& request : serving.requests) {
    if (request.state == RequestState::kFinished) ++row.finished;
    if (request.state == RequestState::kFailed) ++row.failed;
    if (request.state == RequestState::kUnfinished) ++row.unfinished;
    if (request.output_tokens)
      row.output_tokens = row.output_tokens.value_or(0) + *request.output_tokens;
    row.duration_ns = std::max(row.duration_ns, request.time.end - row.start_ns.ns);
    busy.add(request.time);
  }
  row.busy_ns = busy.within({row.start_ns.ns, row.start_ns.ns + row.duration_ns});
  return row;
}

/// The time in which a request was worked on. It is empty for a request cancelled in the queue.
Interval work_of(const Request& request) {
  if (request.scheduled) return {*request.scheduled, request.time.end};
  return request.state == RequestState::kFinished || request.first_token ? request.time
                                                                         : Interval{};
}

Interval prefill_of(const Request& request) {
  return request.first_token ? Interval{work_of(request).start, *request.first_token} : Interval{};
}

struct Overlap {
  Nanos time = 0;
  std::int64_t requests = 0;
  Number input_tokens;  ///< Of the request that overlaps most.
};

/// How much of `window` the requests other than `own` spent in `part`, such as their prefill.
Overlap overlap_of_others(const std::vector<Request>& requests, const Request& own, Interval window,
                          Interval (*part)(const Request&)) {
  Overlap overlap;
  trace::Coverage covered;
  Nanos longest = 0;
  for (const Request& other : requests) {
    const Nanos shared = part(other).shared_with(window);
    if (&other == &own || shared == 0) continue;
    covered.add(part(other));
    ++overlap.requests;
    if (shared > longest) overlap.input_tokens = other.input_tokens;
    longest = std::max(longest, shared);
  }
  overlap.time = covered.within(window);
  return overlap;
}

SlowestRequestRow explained(const Input& input, const Request& own) {
  const std::vector<Request>& all = input.process.serving.requests;
  const Interval queued{own.time.start, own.scheduled.value_or(own.time.start)};
  const Interval decoding{own.first_token.value_or(own.time.end), own.time.end};
  const Overlap ahead = overlap_of_others(all, own, queued, work_of);
  const Overlap prefills_ahead = overlap_of_others(all, own, queued, prefill_of);
  const Overlap prefills_beside = overlap_of_others(all, own, decoding, prefill_of);
  return {.request = request_row(input.owner(), own),
          .behind_requests = ahead.requests,
          .behind_ns = ahead.time,
          .behind_prefill_ns = prefills_ahead.time,
          .behind_prefills = prefills_ahead.requests,
          .behind_prefill_tokens = prefills_ahead.input_tokens,
          .beside_requests = overlap_of_others(all, own, work_of(own), work_of).requests,
          .beside_prefill_ns = prefills_beside.time,
          .beside_prefills = prefills_beside.requests,
          .beside_prefill_tokens = prefills_beside.input_tokens,
          .compile_ns = trace::compile_coverage(input.process.preparation).within(own.time)};
}

}  // namespace

void Requests::add(const Input& input) {
  const trace::Serving& serving = input.process.serving;
  if (serving.requests.empty()) return;
  servers.push_back(server_row(input.owner(), serving));
  const Request* longest = nullptr;
  for (const Request& request : serving.requests) {
    const RequestRow row = request_row(input.owner(), request);
    if (!input.is_brief) requests.push_back(row);
    if (request.state != RequestState::kFinished) continue;
    for (const auto& [metric, time] :
         {std::pair("duration", Number(row.duration_ns)), std::pair("queue", row.queue_ns),
          std::pair("first_token", row.first_token_ns), std::pair("per_token", row.per_token_ns)}) {
      if (time) latencies[{request.name, metric}].add(*time);
    }
    if (longest == nullptr || row.duration_ns > longest->time.length()) longest = &request;
  }
  if (longest != nullptr) slowest.push_back(explained(input, *longest));
}

void Requests::finish(Tables& tables) {
  std::vector<RequestLatencyRow> rows;
  rows.reserve(latencies.size());
  for (const auto& [key, times] : latencies)
    rows.push_back({key.first, key.second, Percentiles::of(times)});
  tables.emplace_back("requests", std::move(requests));
  tables.emplace_back("request_latencies", std::move(rows));
  tables.emplace_back("slowest_requests",
                      ranked(std::move(slowest),
                             [](const SlowestRequestRow& row) { return row.request.duration_ns; }));
  tables.emplace_back("servers", std::move(servers));
}

}  // namespace tracewick::analysis::serving
