#include "writers/arrow/event_tables.hpp"

#include <utility>

#include "trace/fold.hpp"
#include "trace/ranks/aligned.hpp"
#include "trace/ranks/rank_list.hpp"
#include "writers/arrow/slice_rows.hpp"
#include "writers/kept_open.hpp"

namespace tracewick::writers::arrow {
namespace {

using trace::Category;
using trace::Part;
using trace::Process;

using trace::Number;

struct CounterRow {
  trace::Owner owner;
  std::int64_t tid = 0;
  std::string_view name;
  trace::Nanos time_ns = 0;
  Number step;
  double value = 0;
  TRACEWICK_FIELDS(owner, tid, name, time_ns, step, value)
};

bool has_counters(const trace::Names& names) {
  for (trace::NameId id = 0; id < names.size(); ++id) {
    if (names.category(id) == Category::kCounter) return true;
  }
  return false;
}

void add_counters(const Part& part, std::int64_t& /*next_id*/, BatchWriter& rows) {
  if (!has_counters(part.names)) return;
  for (const Process& process : part.processes) {
    for (const trace::Track& track : process.tracks) {
      part.for_each_slice(track, [&](const trace::Slice& sample) {
        if (part.names.category(sample.name) != Category::kCounter) return;
        rows.add(CounterRow{.owner = owner_of(process),
                            .tid = track.tid,
                            .name = part.names[sample.name].text,
                            .time_ns = sample.start,
                            .step = step_at(process, sample.start),
                            .value = sample.counter_value()});
      });
    }
  }
}

struct CollectiveCallRow {
  trace::Owner owner;
  std::int64_t tid = 0;
  Number step;
  std::string_view group, group_ranks;
  std::uint32_t generation = 0;
  std::string_view backend;
  trace::CollectiveKind kind{};
  Number sequence, input_bytes, output_bytes, peer;
  std::int64_t tag = 0;
  trace::Nanos call_start_ns = 0, call_duration_ns = 0;
  Number start_ns, duration_ns;
  bool on_device = false, failed = false;
  TRACEWICK_FIELDS(owner, tid, step, group, group_ranks, generation, backend, kind, sequence,
                   input_bytes, output_bytes, peer, tag, call_start_ns, call_duration_ns, start_ns,
                   duration_ns, on_device, failed)
};

void add_collectives(const Part& part, std::int64_t& /*next_id*/, BatchWriter& rows) {
  for (const Process& process : part.processes) {
    std::vector<std::string> members;
    members.reserve(process.communication.groups.size());
    for (const trace::Group& group : process.communication.groups) {
      members.push_back(trace::ranks::rank_list(group.ranks));
    }
    for (const trace::Collective& one : process.communication.collectives) {
      const trace::Group& group = process.communication.groups.at(one.group);
      std::optional<trace::Nanos> duration;
      if (one.start && one.end) duration = *one.end - *one.start;
      rows.add(CollectiveCallRow{.owner = owner_of(process),
                                 .tid = one.tid,
                                 .step = step_at(process, one.call.start),
                                 .group = group.name,
                                 .group_ranks = members[one.group],
                                 .generation = group.generation,
                                 .backend = group.backend,
                                 .kind = one.kind,
                                 .sequence = one.sequence,
                                 .input_bytes = one.input_bytes,
                                 .output_bytes = one.output_bytes,
                                 .peer = one.peer,
                                 .tag = one.tag,
                                 .call_start_ns = one.call.start,
                                 .call_duration_ns = one.call.length(),
                                 .start_ns = one.start,
                                 .duration_ns = duration,
                                 .on_device = one.on_device,
                                 .failed = one.failed});
    }
  }
}

}  // namespace

EventTables::EventTables(trace::Trace trace, std::shared_ptr<trace::Progress> progress)
    : trace_(std::move(trace)),
      progress_(std::move(progress)),
      kept_open_(parts_to_keep_open(trace_)),
      losses_(trace_.size()) {}

std::vector<Table> EventTables::tables() {
  const auto table = [self = shared_from_this()](const char* name, const Fields& fields, auto add) {
    return Table{name, fields, [self, fields, add](const BatchSink& sink) {
                   BatchWriter rows(fields, sink);
                   std::int64_t next_id = 0;
                   self->for_each_part([&](const Part& part) { add(part, next_id, rows); });
                   rows.flush();
                 }};
  };
  return {table("slices", slice_fields(), add_slices),
          table("counters", trace::columns_of<CounterRow>(), add_counters),
          table("collective_calls", trace::columns_of<CollectiveCallRow>(), add_collectives)};
}

trace::Losses EventTables::losses() {
  const std::scoped_lock lock(mutex_);
  trace::Losses all;
  for (const trace::Losses& losses : losses_) all.merge(losses);
  return all;
}

void EventTables::for_each_part(const std::function<void(const Part&)>& visit) {
  trace::expect_fold(trace_, *progress_);
  for (std::size_t index = 0; index < trace_.size(); ++index) {
    const std::shared_ptr<const Part> part = open(index);
    visit(*part);
    progress_->advance(trace_[index].bytes);
    const std::scoped_lock lock(mutex_);
    losses_[index] = part->all_losses();
  }
}

std::shared_ptr<const Part> EventTables::open(std::size_t index) {
  const std::scoped_lock lock(mutex_);
  const bool is_kept = index < kept_open_.size();
  if (is_kept && kept_open_[index]) {
    progress_->advance(trace_[index].bytes);
    return kept_open_[index];
  }
  if (aligned_.empty()) aligned_ = trace::ranks::aligned(trace_, *progress_);
  std::shared_ptr<const Part> part = trace::open_part(aligned_[index], trace::available_threads(),
                                                      *progress_, {index, trace_.size()});
  losses_[index] = part->all_losses();
  if (is_kept) kept_open_[index] = part;
  return part;
}

}  // namespace tracewick::writers::arrow
