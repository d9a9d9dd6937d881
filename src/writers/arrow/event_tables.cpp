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

Fields counter_fields() {
  return {{"pid"},
          {"rank"},
          {"tid"},
          {"name", Type::kText},
          {"time_ns"},
          {"step"},
          {"value", Type::kReal}};
}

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
        rows.add(process.pid, process.rank, track.tid, part.names[sample.name].text, sample.start,
                 step_at(process, sample.start), sample.counter_value());
      });
    }
  }
}

Fields collective_fields() {
  using enum Type;
  return {{"pid"},
          {"rank"},
          {"tid"},
          {"step"},
          {"group", kText},
          {"group_ranks", kText},
          {"generation"},
          {"backend", kText},
          {"kind", kText},
          {"sequence"},
          {"input_bytes"},
          {"output_bytes"},
          {"peer"},
          {"tag"},
          {"call_start_ns"},
          {"call_duration_ns"},
          {"start_ns"},
          {"duration_ns"},
          {"on_device", kBool},
          {"failed", kBool}};
}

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
      rows.add(process.pid, process.rank, one.tid, step_at(process, one.call.start), group.name,
               members[one.group], group.generation, group.backend, label_of(one.kind),
               one.sequence, one.input_bytes, one.output_bytes, one.peer, one.tag, one.call.start,
               one.call.length(), one.start, duration, one.on_device, one.failed);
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
          table("counters", counter_fields(), add_counters),
          table("collective_calls", collective_fields(), add_collectives)};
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
  std::shared_ptr<const Part> part =
      trace::open_part(aligned_[index], trace::available_threads(), *progress_);
  losses_[index] = part->all_losses();
  if (is_kept) kept_open_[index] = part;
  return part;
}

}  // namespace tracewick::writers::arrow
