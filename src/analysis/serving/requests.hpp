#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/input.hpp"
#include "analysis/serving/percentiles.hpp"

namespace tracewick::analysis::serving {

struct RequestRow {
  Owner owner;
  std::string name;
  trace::RequestSource source{};
  trace::RequestState state{};
  Number tid;
  Moment start_ns;
  Nanos duration_ns = 0;
  Number queue_ns, first_token_ns, per_token_ns, input_tokens, output_tokens;
  std::int64_t sequences = 1;
  TRACEWICK_FIELDS(owner, name, source, state, tid, start_ns, duration_ns, queue_ns, first_token_ns,
                   per_token_ns, input_tokens, output_tokens, sequences)
};

/// A process that served requests.
struct ServerRow {
  Owner owner;
  Number worker_tid;
  std::int64_t finished = 0, failed = 0, unfinished = 0, overwritten = 0;
  Moment start_ns;
  Nanos duration_ns = 0;
  Nanos busy_ns = 0;  ///< Time with at least one request.
  Number output_tokens;
  TRACEWICK_FIELDS(owner, worker_tid, finished, failed, unfinished, overwritten, start_ns,
                   duration_ns, busy_ns, output_tokens)
};

/// A process's slowest finished request, and what the others did meanwhile.
struct SlowestRequestRow {
  RequestRow request;
  /// While this request was queued: how many others were worked on, and for how long.
  std::int64_t behind_requests = 0;
  Nanos behind_ns = 0;
  /// The prefills among that work: their time, their number and the longest one's tokens.
  Nanos behind_prefill_ns = 0;
  std::int64_t behind_prefills = 0;
  Number behind_prefill_tokens;
  std::int64_t beside_requests = 0;  ///< Others worked on at the same time.
  /// Others' prefills while this request was decoded.
  Nanos beside_prefill_ns = 0;
  std::int64_t beside_prefills = 0;
  Number beside_prefill_tokens;
  Nanos compile_ns = 0;
  TRACEWICK_FIELDS(request, behind_requests, behind_ns, behind_prefill_ns, behind_prefills,
                   behind_prefill_tokens, beside_requests, beside_prefill_ns, beside_prefills,
                   beside_prefill_tokens, compile_ns)
};

struct Requests {
  std::vector<RequestRow> requests;
  std::vector<ServerRow> servers;
  std::vector<SlowestRequestRow> slowest;
  /// The finished requests' times, by name and metric.
  std::map<std::pair<std::string, std::string>, Distribution> latencies;
  TRACEWICK_FIELDS(requests, servers, slowest, latencies)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis::serving
