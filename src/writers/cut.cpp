#include "writers/cut.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>

#include "trace/error.hpp"

namespace tracewick::writers {
namespace {

using trace::Interval;
using trace::Nanos;
using Path = std::filesystem::path;

bool includes(Numbers range, std::int64_t number) {
  return range.first <= number && number <= range.second;
}

void widen(std::optional<Interval>& hull, Interval time) {
  hull = hull ? Interval{std::min(hull->start, time.start), std::max(hull->end, time.end)} : time;
}

Interval overlap(Interval left, Interval right) {
  return {std::max(left.start, right.start), std::min(left.end, right.end)};
}

/// `0-3, 7`
std::string listed(const std::set<std::int64_t>& numbers) {
  std::string text;
  for (auto at = numbers.begin(); at != numbers.end();) {
    const std::int64_t first = *at;
    std::int64_t last = first;
    for (++at; at != numbers.end() && *at - 1 == last; ++at) last = *at;
    text += fmt::format("{}{}", text.empty() ? "" : ", ", first);
    if (last != first) text += fmt::format("-{}", last);
  }
  return text;
}

[[noreturn]] void refuse(const Path& output, std::string_view noun,
                         const std::set<std::int64_t>& present) {
  throw trace::FileError(output, fmt::format("not written, because --{}s selects nothing", noun),
                         present.empty()
                             ? fmt::format("The trace has no {}s; leave it out", noun)
                             : fmt::format("The trace has {}{} {}", noun,
                                           present.size() > 1 ? "s" : "", listed(present)));
}

void keep_ranks(const Cut& cut, std::vector<Excerpt>& excerpts, const Path& output) {
  std::set<std::int64_t> present;
  std::erase_if(excerpts, [&](const Excerpt& excerpt) {
    const std::optional<std::int64_t> rank = excerpt.process.rank;
    if (!rank) return true;
    present.insert(*rank);
    return std::ranges::none_of(cut.ranks, [&](Numbers range) { return includes(range, *rank); });
  });
  if (excerpts.empty()) refuse(output, "rank", present);
}

/// A process without those steps, such as a loader's worker, keeps the time that they span in all
/// other processes.
void keep_steps(Numbers wanted, std::vector<Excerpt>& excerpts, const Path& output) {
  std::set<std::int64_t> present;
  std::optional<Interval> all;
  for (Excerpt& excerpt : excerpts) {
    std::optional<Interval> own;
    for (const trace::Step& step : excerpt.process.steps.list) {
      present.insert(step.number);
      if (includes(wanted, step.number)) widen(own, {step.host.start, step.time.end});
    }
    if (!own) continue;
    excerpt.window = *own;
    widen(all, *own);
  }
  if (!all) refuse(output, "step", present);
  for (Excerpt& excerpt : excerpts) excerpt.window = overlap(excerpt.window, *all);
}

void narrow_spans(std::vector<trace::TimedSpan>& spans, Interval window) {
  std::erase_if(spans, [window](const trace::TimedSpan& span) {
    return !window.contains(span.time.start) && span.time.shared_with(window) == 0;
  });
  for (trace::TimedSpan& span : spans) {
    span.open = span.open && span.time.end <= window.end;
    span.time = overlap(span.time, window);
  }
}

void narrow_preparation(trace::Preparation& preparation, Interval window) {
  if (window == trace::kAllTime) return;
  narrow_spans(preparation.imports, window);
  narrow_spans(preparation.phases, window);
  for (trace::Compilation& one : preparation.compilations) narrow_spans(one.stages, window);
  std::erase_if(preparation.compilations,
                [](const trace::Compilation& one) { return one.stages.empty(); });
}

/// Returns whether any of the process is left.
bool narrow_to_window(Excerpt& excerpt) {
  trace::Process& process = excerpt.process;
  const Interval window = excerpt.window;
  if (window.end < process.time.end) process.stall.reset();
  process.time = overlap(process.time, window);
  if (process.time.start > process.time.end || !window.contains(process.time.start)) return false;

  std::vector<trace::Step> whole;
  for (const trace::Step& step : process.steps.list) {
    const Interval kept = overlap(step.time, window);
    if (kept == step.time && overlap(step.host, window) == step.host) whole.push_back(step);
    if (kept == step.time || kept.start < kept.end) {
      excerpt.drawn_steps.emplace_back(step.number, kept);
    }
  }
  process.steps.list = std::move(whole);
  narrow_preparation(process.preparation, window);
  if (window != trace::kAllTime) {
    process.history = {};
    process.omissions.earlier = process.omissions.earlier_in_steps = {};
    process.omissions.earlier_work = {};
    process.omissions.estimates = {};
  }
  const auto reaches_outside = [window](const auto& one) {
    return overlap(one.time, window) != one.time;
  };
  std::erase_if(process.serving.requests, reaches_outside);
  std::erase_if(process.serving.steps, reaches_outside);
  std::erase_if(process.communication.collectives, [window](const trace::Collective& one) {
    return !window.contains(one.call.start);
  });
  return true;
}

Nanos saturated_sum(Nanos start, Nanos offset) {
  return start > trace::kAllTime.end - offset ? trace::kAllTime.end : start + offset;
}

}  // namespace

void apply(const Cut& cut, std::vector<Excerpt>& excerpts, const Path& output) {
  std::optional<Interval> whole;
  for (const Excerpt& excerpt : excerpts) widen(whole, excerpt.process.time);
  const Nanos origin = whole ? whole->start : 0;
  if (!cut.ranks.empty()) keep_ranks(cut, excerpts, output);
  if (cut.steps) keep_steps(*cut.steps, excerpts, output);

  const Interval range{cut.from ? saturated_sum(origin, *cut.from) : trace::kAllTime.start,
                       cut.to ? saturated_sum(origin, *cut.to) : trace::kAllTime.end};
  std::optional<Interval> available;
  std::vector<Excerpt> kept;
  for (Excerpt& excerpt : excerpts) {
    const Interval time = overlap(excerpt.process.time, excerpt.window);
    if (time.start <= time.end) widen(available, time);
    excerpt.window = overlap(excerpt.window, range);
    if (narrow_to_window(excerpt)) kept.push_back(std::move(excerpt));
  }
  excerpts = std::move(kept);
  if (!excerpts.empty() || !available) return;
  const auto seconds = [origin](Nanos time) { return static_cast<double>(time - origin) / 1e9; };
  throw trace::FileError(
      output, "not written, because the time range selects nothing",
      fmt::format("{} from {:.6f}s to {:.6f}s",
                  cut.steps || !cut.ranks.empty() ? "The rest of the cut runs" : "The trace runs",
                  seconds(available->start), seconds(available->end)));
}

}  // namespace tracewick::writers
