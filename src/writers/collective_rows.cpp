#include "writers/collective_rows.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "trace/coverage.hpp"

namespace tracewick::writers {
namespace {

using trace::Argument;
using trace::Interval;
using trace::ranks::Call;
using trace::ranks::kUnknown;
using trace::ranks::Ref;

/// The first arrow id for collectives, above all ids of arrows from launches.
constexpr std::uint64_t kFirstArrow = std::uint64_t{1} << 40U;

/// The part of the call that the excerpt shows.
std::optional<Interval> shown(const Call& call, const Excerpt* excerpt) {
  if (excerpt == nullptr || call.start == kUnknown) return std::nullopt;
  const Interval window = excerpt->window;
  const Interval whole{call.start, call.end != kUnknown
                                       ? call.end
                                       : std::max(call.start, excerpt->process.time.end)};
  if (!window.contains(whole.start) && whole.shared_with(window) == 0) return std::nullopt;
  return Interval{std::max(whole.start, window.start), std::min(whole.end, window.end)};
}

}  // namespace

CollectiveRows::CollectiveRows(const trace::ranks::Job& job, std::span<const Excerpt> excerpts)
    : job_(job), links_(job.participants.size()) {
  std::vector<const Excerpt*> kept(job.participants.size());
  for (const Excerpt& excerpt : excerpts) {
    kept[excerpt.participant] = &excerpt;
    links_[excerpt.participant].resize(job.participants[excerpt.participant].calls.size());
  }
  std::uint64_t next = kFirstArrow;
  std::vector<std::pair<trace::Nanos, Ref>> chain;
  for (const trace::ranks::Match& match : job.matching.matches) {
    chain.clear();
    for (const Ref ref : job.matching.calls_of(match)) {
      if (const auto time = shown(job.call(ref), kept[ref.participant])) {
        chain.emplace_back(time->start, ref);
      }
    }
    std::ranges::sort(
        chain, {}, [](const auto& link) { return std::pair(link.first, link.second.participant); });
    for (std::size_t at = 1; at < chain.size(); ++at, ++next) {
      links_[chain[at - 1].second.participant][chain[at - 1].second.call].leaving = next;
      links_[chain[at].second.participant][chain[at].second.call].arriving = next;
    }
  }
}

OwnRow CollectiveRows::row_for(const Excerpt& excerpt) const {
  OwnRow row{"Collectives"};
  const auto id = static_cast<std::uint32_t>(excerpt.participant);
  for (std::uint32_t at = 0; at < links_[id].size(); ++at) {
    if (const auto time = shown(job_.call({id, at}), &excerpt)) {
      row.spans.emplace_back(span_of({id, at})).time = *time;
    }
  }
  std::ranges::stable_sort(row.spans, trace::encloses_or_precedes, &Span::time);
  return row;
}

Span CollectiveRows::span_of(Ref ref) const {
  const Call& call = job_.call(ref);
  const trace::ranks::Match& match = job_.match_of(ref);
  const Links& links = links_[ref.participant][ref.call];
  Span span{.category = "collective",
            .name = std::string(label_of(call.kind)),
            .open = call.end == kUnknown,
            .arguments = {{"group", job_.matching.teams[match.team].group.name}},
            .arriving = links.arriving,
            .leaving = links.leaving};
  const auto add = [&span](std::string key, std::int64_t number) {
    span.arguments.push_back({std::move(key), std::to_string(number), Argument::Type::kLiteral});
  };
  add("sequence", match.number);
  if (call.bytes != kUnknown) add("bytes", call.bytes);
  if (call.peer >= 0) add("peer", call.peer);
  if (call.failed) span.arguments.push_back({"failed", "true", Argument::Type::kLiteral});
  if (const std::optional<trace::Nanos> wait = job_.wait(ref)) {
    add("wait_ns", *wait);
    add("transfer_ns", call.end - call.start - *wait);
    add("last_rank", job_.participants[job_.arrivals(match).back().participant].rank.value_or(-1));
  }
  return span;
}

}  // namespace tracewick::writers
