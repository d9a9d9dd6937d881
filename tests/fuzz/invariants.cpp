#include "invariants.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "trace/text.hpp"

namespace tracewick::fuzz {
namespace {

void check_text(const std::string& text) { require(trace::valid_utf8(text) == text, "UTF-8"); }

void check_time(trace::Interval time) {
  require(time.start <= time.end, "nothing ends before it starts");
  require(time.length() >= 0, "a length fits its type");
}

void check_spans(const std::vector<trace::TimedSpan>& spans) {
  for (const trace::TimedSpan& span : spans) {
    check_text(span.name);
    check_time(span.time);
  }
}

template <typename Items>
void check_apart(const Items& items) {
  trace::Nanos reached = trace::kAllTime.start;
  for (const auto& item : items) {
    check_time(item.time);
    require(item.time.start >= reached, "steps and gaps are in order, and do not overlap");
    reached = item.time.end;
  }
}

void check_preparation(const trace::Preparation& preparation) {
  check_spans(preparation.imports);
  check_spans(preparation.phases);
  for (const trace::Compilation& one : preparation.compilations) {
    require(!one.stages.empty(), "a compilation has a stage");
    check_spans(one.stages);
    for (const std::string& text : {one.id, one.function, one.file, one.shape,
                                    one.failure.value_or(""), one.recompile_reason.value_or("")}) {
      check_text(text);
    }
    for (const trace::GraphBreak& broken : one.breaks) {
      check_text(broken.reason);
      check_text(broken.file);
    }
  }
}

void check_communication(const trace::Communication& communication) {
  for (const trace::Group& group : communication.groups) {
    check_text(group.name);
    check_text(group.backend);
  }
  trace::Nanos reached = trace::kAllTime.start;
  for (const trace::Collective& one : communication.collectives) {
    require(one.group < communication.groups.size(), "a collective has a group");
    require(one.call.start >= reached, "collectives are in order");
    check_time(one.call);
    reached = one.call.start;
  }
}

void check_track(const trace::Part& part, const trace::Process& process,
                 const trace::Track& track) {
  check_text(track.name);
  trace::Nanos reached = process.time.start;
  part.for_each_slice(track, [&](const trace::Slice& slice) {
    check_time(slice.interval());
    require(slice.start >= reached, "slices are in order, and begin within their process");
    require(slice.end <= process.time.end, "slices end within their process");
    require(slice.name < part.names.size(), "a slice has a name");
    require(slice.detail < part.details.size(), "a slice has arguments or none");
    reached = slice.start;
  });
}

}  // namespace

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "Broken promise: %s\n", promise);
  std::abort();
}

void check_invariants(const trace::Part& part) {
  for (const trace::Process& process : part.processes) {
    for (const std::string& text : {process.name, process.host, process.clock}) check_text(text);
    check_time(process.time);
    check_apart(process.steps.list);
    check_apart(process.omissions.gaps);
    check_preparation(process.preparation);
    check_communication(process.communication);
    for (const trace::Track& track : process.tracks) check_track(part, process, track);
  }
}

}  // namespace tracewick::fuzz
