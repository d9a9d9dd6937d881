#include "readers/torch_trace/torch_trace.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "readers/torch_trace/process_log.hpp"

namespace tracewick::readers::torch_trace {
namespace {

class LogPart final : public trace::Part {
 public:
  void scan(const trace::Track& /*track*/, const trace::BatchSink& /*sink*/) const override {}
};

/// From `dedicated_log_torch_trace_rank_3_ab12cd.log`.
std::optional<std::int64_t> rank_in(std::string_view file_name) {
  constexpr std::string_view kMark = "torch_trace_rank_";
  const std::size_t mark = file_name.find(kMark);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string_view rest = file_name.substr(mark + kMark.size());
  return json::to_integer(rest.substr(0, rest.find('_')));
}

/// A file holds several processes if they forked, or if someone joined their logs. Ranks in
/// containers can share a pid, and records before `init_process_group` have no rank.
class Processes {
 public:
  Processes(Log& log, trace::Losses& losses) : log_(log), losses_(losses) {}

  ProcessLog& writer_of(const Record& record) {
    const std::optional<std::int64_t> rank = record.fields.integer("rank");
    ProcessLog*& latest = latest_[record.pid];
    if (latest != nullptr && rank && latest->rank && latest->rank != rank) {
      latest = ranked_[{record.pid, *rank}];
    }
    if (latest == nullptr) latest = &all.emplace_back(record.pid, log_, losses_);
    if (rank && !latest->rank) {
      latest->rank = rank;
      ranked_[{record.pid, *rank}] = latest;
    }
    return *latest;
  }

  std::deque<ProcessLog> all;

 private:
  Log& log_;
  trace::Losses& losses_;
  std::map<std::int64_t, ProcessLog*> latest_;
  std::map<std::pair<std::int64_t, std::int64_t>, ProcessLog*> ranked_;
};

}  // namespace

bool is_log(json::Stream& stream) {
  // The first lines may be damaged, or the end of a payload.
  std::string_view head = stream.ahead(std::size_t{64} << 10U);
  while (!head.empty()) {
    const std::string_view line = head.substr(0, head.find('\n'));
    const std::optional<Prefix> prefix = prefix_of(line);
    if (prefix && prefix->source.find("torch/_") != std::string_view::npos &&
        prefix->source.find(']') == std::string_view::npos &&
        line.substr(prefix->size, 2) == "{\"") {
      return true;
    }
    head.remove_prefix(std::min(head.size(), line.size() + 1));
  }
  return false;
}

std::unique_ptr<trace::Part> read_log(json::Stream& stream, std::string_view file_name) {
  auto part = std::make_unique<LogPart>();
  Log log(stream, part->losses);
  Processes processes(log, part->losses);
  while (const std::optional<Record> record = log.next()) processes.writer_of(*record).add(*record);
  for (ProcessLog& one : processes.all) {
    if (!one.rank) one.rank = rank_in(file_name);
    trace::Process process = one.finish();
    if (!process.preparation.compilations.empty()) part->processes.push_back(std::move(process));
  }
  return part;
}

}  // namespace tracewick::readers::torch_trace
