// A call leaves up to three slices: the operator `c10d::allreduce_`; within it
// `record_param_comms`, which has the arguments; and the back end's range `nccl:all_reduce`. Gloo
// has no arguments, and draws its range on the thread that does the work. Nsight Systems also has
// NCCL's own ranges, such as `ncclAllReduce`, within those or alone.

#include "readers/imported/collectives.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <optional>

#include "readers/json/value.hpp"
#include "trace/ranks/descriptions.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::readers::imported {
namespace {

using trace::Collective;
using trace::CollectiveKind;
using trace::Slice;
using trace::ranks::kind_named;
using trace::ranks::numbers_in;

enum class CollectivePiece : std::uint8_t { kNone, kOperator, kParameters, kRange, kNcclCall };

std::string_view backend_of(std::string_view range) { return range.substr(0, range.find(':')); }

CollectivePiece role_of(const trace::Name& name) {
  constexpr auto kBackends =
      std::to_array<std::string_view>({"nccl", "gloo", "rccl", "xccl", "hccl", "mpi", "ucc"});
  const std::string_view text = name.text;
  if (name.category == trace::Category::kOperator) {
    if (text == "record_param_comms") return CollectivePiece::kParameters;
    return text.starts_with("c10d::") ? CollectivePiece::kOperator : CollectivePiece::kNone;
  }
  if (name.category == trace::Category::kAnnotation && text.starts_with("nccl") &&
      text.find_first_of(": _") == std::string_view::npos) {
    return kind_named(text) != CollectiveKind::kOther ? CollectivePiece::kNcclCall
                                                      : CollectivePiece::kNone;
  }
  // The range around a batch is not a call: its kernel belongs to the calls in the batch.
  const bool is_range = name.category == trace::Category::kAnnotation &&
                        std::ranges::find(kBackends, backend_of(text)) != kBackends.end() &&
                        kind_named(text) != CollectiveKind::kOther;
  return is_range ? CollectivePiece::kRange : CollectivePiece::kNone;
}

bool encloses(const Slice& outer, const Slice& inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

class Collector {
 public:
  Collector(const trace::Part& part, const std::vector<trace::Group>& declared)
      : part_(part), found_{declared} {}

  void add_thread(const trace::Track& track, const std::vector<CollectivePiece>& roles) {
    std::optional<Slice> parameters;
    std::optional<Slice> range;
    bool is_pending = false;
    const auto flush = [&] {
      if (std::exchange(is_pending, false)) add_parameters_alone(track.tid, *parameters);
    };
    part_.for_each_slice(track, [&](const Slice& slice) {
      const CollectivePiece role = roles[slice.name];
      if (role == CollectivePiece::kNone || slice.has(trace::flag::kInstant)) return;
      if (role == CollectivePiece::kOperator) {
        operators_.push_back({track.tid, slice});
      } else if (role == CollectivePiece::kParameters) {
        // A barrier's `record_param_comms` encloses that of the all_reduce which implements it.
        if (parameters && !encloses(*parameters, slice)) flush();
        parameters = slice;
        is_pending = true;
      } else if (role == CollectivePiece::kNcclCall) {
        add_nccl_call(track.tid, slice, range && slice.start <= range->end);
      } else {
        range = slice;
        const bool is_described = parameters && slice.start <= parameters->end;
        is_pending = is_pending && !is_described;
        add_range(track.tid, slice, is_described ? parameters : std::nullopt);
      }
    });
    flush();
  }

  trace::Communication finish() && {
    std::vector<Collective>& all = found_.collectives;
    const auto by_call = [](const Collective& one) { return one.call.start; };
    std::ranges::stable_sort(all, {}, by_call);
    find_issuers();
    std::ranges::stable_sort(all, {}, by_call);
    return std::move(found_);
  }

 private:
  struct Issue {
    std::int64_t tid;
    Slice slice;
  };

  [[nodiscard]] std::string_view listed(const Slice& slice, std::string_view key,
                                        std::size_t position) const {
    const json::Value list(part_.details.text(slice.detail, key).value_or("[]"));
    return position < list.children().size() ? list.children()[position].second : "";
  }

  /// The number of elements in the first input, or in its first tensor if it is a list.
  [[nodiscard]] std::optional<std::int64_t> elements(const Slice& slice) const {
    const std::string_view shape = listed(slice, trace::argument::kInputDims, 0);
    if (shape.empty()) return std::nullopt;
    double count = 1;
    for (const std::int64_t size : numbers_in(shape.substr(0, shape.find(']')))) {
      count *= static_cast<double>(size);
    }
    constexpr double kMostElements = 1e14;  // So that the size in bytes cannot overflow.
    return count < kMostElements ? std::optional(static_cast<std::int64_t>(count)) : std::nullopt;
  }

  void describe(Collective& call, const Slice& parameters, std::string_view backend) {
    describer_.describe(call, parameters.detail, backend);
    if (call.sequence || is_point_to_point(call.kind)) return;
    // Some releases give the number only among the inputs, after the tensors if there are any.
    const bool has_tensors = listed(parameters, trace::argument::kInputTypes, 0) != "\"Scalar\"";
    call.sequence = json::to_integer(listed(parameters, "Concrete Inputs", has_tensors ? 1 : 0));
  }

  void add_parameters_alone(std::int64_t tid, const Slice& parameters) {
    const auto name = part_.details.text(parameters.detail, "Collective name");
    const CollectiveKind kind = kind_named(name.value_or(""));
    // `wait` and `init` are recorded like this too.
    if (kind == CollectiveKind::kOther || kind == CollectiveKind::kBarrier) return;
    Collective call{.kind = kind, .tid = tid, .call = parameters.interval(), .on_device = true};
    describe(call, parameters, "nccl");
    found_.collectives.push_back(call);
  }

  void add_range(std::int64_t tid, const Slice& range, const std::optional<Slice>& parameters) {
    const std::string_view name = part_.names[range.name].text;
    const std::string_view backend = backend_of(name);
    Collective call{.kind = kind_named(name),
                    .tid = tid,
                    .call = parameters.value_or(range).interval(),
                    .on_device = backend.ends_with("ccl")};
    describe(call, parameters.value_or(Slice{}), backend);
    if (!call.on_device) {
      call.start = range.start;
      if (!range.has(trace::flag::kOpen)) call.end = range.end;
    }
    const auto width = trace::ranks::element_bytes(listed(range, trace::argument::kInputTypes, 0));
    if (const auto count = elements(range); count && width && !call.input_bytes) {
      call.input_bytes = *count * *width;
    }
    // `nccl:send 0->1` and `nccl:recv 1<-0`
    if (const auto ends = numbers_in(name); ends.size() == 2 && !call.peer) set_peer(call, ends[1]);
    found_.collectives.push_back(call);
  }

  /// Inside a range of torch's, NCCL's range is no new call. It only adds details to torch's call.
  void add_nccl_call(std::int64_t tid, const Slice& range, bool is_in_torchs) {
    const CollectiveKind kind = kind_named(part_.names[range.name].text);
    if (!is_in_torchs)
      found_.collectives.push_back(
          {.kind = kind, .tid = tid, .call = range.interval(), .on_device = true});
    Collective& call = found_.collectives.back();
    describer_.describe(call, range.detail, "nccl");
    // NCCL tells the size of one rank's share.
    const bool is_of_output =
        kind == CollectiveKind::kReduceScatter || kind == CollectiveKind::kReceive;
    std::optional<std::int64_t>& bytes = is_of_output ? call.output_bytes : call.input_bytes;
    if (const auto size = part_.details.integer(range.detail, trace::argument::kBytes))
      bytes = bytes.value_or(0) + *size;
  }

  void set_peer(Collective& call, std::int64_t position) const {
    const trace::Members& ranks = found_.groups[call.group].ranks;
    if (ranks.empty()) call.peer = position;
    if (position >= 0 && position < std::ssize(ranks)) call.peer = ranks[position];
  }

  /// Whether the operator's element count fits the call's size. Gloo's threads take calls in order
  /// but race to record their starts, so sizes decide which operator issued which call.
  [[nodiscard]] bool fits(const Collective& call, const Issue& issue) const {
    constexpr std::int64_t kWidestElementBytes = 8;
    const std::int64_t count = elements(issue.slice).value_or(0);
    if (count <= 1 || !call.input_bytes) return true;
    return *call.input_bytes % count == 0 && *call.input_bytes / count <= kWidestElementBytes;
  }

  void find_issuers() {
    std::ranges::sort(operators_, {}, [](const Issue& issue) { return issue.slice.start; });
    std::map<CollectiveKind, std::deque<Issue>> queued;
    auto next = operators_.begin();
    for (Collective& call : found_.collectives) {
      if (call.on_device) continue;
      for (; next != operators_.end() && next->slice.start <= call.call.start; ++next) {
        queued[kind_named(part_.names[next->slice.name].text)].push_back(*next);
      }
      std::deque<Issue>& queue = queued[call.kind];
      if (queue.empty()) continue;
      const bool overtook = queue.size() > 1 && !fits(call, queue[0]) && fits(call, queue[1]);
      const Issue issue = queue[overtook ? 1 : 0];
      queue.erase(queue.begin() + (overtook ? 1 : 0));
      call.tid = issue.tid;
      call.call = issue.slice.interval();
      if (!is_point_to_point(call.kind)) continue;
      const auto peer = json::to_integer(listed(issue.slice, "Concrete Inputs", 2));
      const auto tag = json::to_integer(listed(issue.slice, "Concrete Inputs", 3));
      if (!peer || !tag) continue;
      set_peer(call, *peer);
      call.tag = *tag;
    }
  }

  const trace::Part& part_;
  trace::Communication found_;
  trace::ranks::Describer describer_{part_.details, found_};
  std::vector<Issue> operators_;
};

/// A trace without shapes does not name a send's peer, but a group of two ranks has only one.
void complete_pairs(trace::Communication& communication, std::optional<std::int64_t> rank) {
  for (Collective& call : communication.collectives) {
    const trace::Members& ranks = communication.groups[call.group].ranks;
    if (is_point_to_point(call.kind) && !call.peer && ranks.size() == 2) {
      call.peer = ranks[ranks[0] == rank ? 1 : 0];
    }
  }
}

}  // namespace

void find_collectives(const trace::Part& part, std::span<trace::Process> processes,
                      const std::vector<trace::Group>& declared) {
  std::vector<CollectivePiece> roles;
  roles.reserve(part.names.size());
  for (trace::NameId id = 0; id < part.names.size(); ++id) roles.push_back(role_of(part.names[id]));
  const bool any = std::ranges::any_of(
      roles, [](CollectivePiece role) { return role != CollectivePiece::kNone; });
  for (trace::Process& process : processes) {
    Collector collector(part, declared);
    for (const trace::Track& track : process.tracks) {
      if (any && track.kind == trace::TrackKind::kThread) collector.add_thread(track, roles);
    }
    process.communication = std::move(collector).finish();
    complete_pairs(process.communication, process.rank);
  }
}

}  // namespace tracewick::readers::imported
