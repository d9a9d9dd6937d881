#include "trace/ranks/job.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::trace::ranks {

Job::Job(std::vector<std::vector<Participant>> parts) {
  for (std::uint32_t part = 0; part < parts.size(); ++part) {
    for (Participant& one : parts[part]) participants.emplace_back(std::move(one)).part = part;
  }
  matching = match_calls(participants);
  clocks = align_clocks(participants, matching);
  for (std::size_t id = 0; id < participants.size(); ++id) {
    const Correction correction = clocks.correction_for(id);
    if (correction.changes_nothing()) continue;
    for (Call& one : participants[id].calls) {
      if (one.start != kUnknown) one.start = correction(one.start);
      if (one.end != kUnknown) one.end = correction(one.end);
    }
  }
  for (const Match& match : matching.matches) {
    const std::span<Ref> refs(matching.refs.data() + match.first, match.count);
    std::ranges::sort(refs, {},
                      [this](Ref ref) { return std::pair(call(ref).start, ref.participant); });
    is_timed_.push_back(match.is_whole && std::ranges::all_of(refs, [this](Ref ref) {
                          return call(ref).succeeded();
                        }));
  }
}

std::span<const Ref> Job::arrivals(const Match& match) const {
  return is_timed_[&match - matching.matches.data()] ? matching.calls_of(match)
                                                     : std::span<const Ref>();
}

std::size_t Job::awaited(std::span<const Ref> arrivals, Ref waiter) const {
  const Call& own = call(waiter);
  if (holds_everyone(own)) return arrivals.size() - 1;
  // The call cannot have waited for a rank that arrived only after it had ended.
  const auto after =
      std::ranges::upper_bound(arrivals, own.end, {}, [this](Ref ref) { return call(ref).start; });
  return after - arrivals.begin() - 1;
}

std::optional<Nanos> Job::wait(Ref ref) const {
  const std::span<const Ref> all = arrivals(match_of(ref));
  if (all.empty()) return std::nullopt;
  const Call& own = call(ref);
  return std::min(call(all[awaited(all, ref)]).start, own.end) - own.start;
}

std::vector<Correction> Job::corrections(std::size_t part) const {
  std::vector<Correction> all;
  for (const Participant& one :
       std::ranges::equal_range(participants, part, {}, &Participant::part)) {
    all.push_back(clocks.correction_for(&one - participants.data()));
  }
  return all;
}

}  // namespace tracewick::trace::ranks
