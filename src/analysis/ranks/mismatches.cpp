#include "analysis/ranks/mismatches.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "analysis/ranks/lateness.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::ranks {
namespace {

using trace::ranks::Difference;
using trace::ranks::rank_list;

struct MismatchRow {
  std::string problem, group, group_ranks;
  std::int64_t sequence = 0;
  std::string ranks;
  Text call;
  std::string other_ranks, other_call;
  TRACEWICK_FIELDS(problem, group, group_ranks, sequence, ranks, call, other_ranks, other_call)
};

std::string described(const Call& call) {
  std::string text(label_of(call.kind));
  if (call.bytes > 0) text += fmt::format(" of {} bytes", call.bytes);
  if (call.peer >= 0 && !is_point_to_point(call.kind)) text += fmt::format(", root {}", call.peer);
  return text;
}

class Finder {
 public:
  explicit Finder(const Job& job) : job_(job) {
    for (const Participant& one : job.participants) in_trace_.insert(one.rank);
  }

  Table run() && {
    for (const Match& match : job_.matching.matches) {
      if (!match.agrees) add_disagreement(match);
      add_absence(match);
    }
    add_crossings();
    return {"collective_mismatches", std::move(rows_)};
  }

 private:
  [[nodiscard]] std::int64_t rank_of(std::uint32_t id) const {
    return job_.participants[id].rank.value_or(-1);
  }

  void add(const Match& match, std::string_view problem, const std::vector<std::int64_t>& ranks,
           const Text& theirs, const std::vector<std::int64_t>& others,
           const std::string& expected) {
    const trace::ranks::Team& team = job_.matching.teams[match.team];
    rows_.push_back({.problem = std::string(problem),
                     .group = team.group.name,
                     .group_ranks = team.group.ranks,
                     .sequence = match.number,
                     .ranks = rank_list(ranks),
                     .call = theirs,
                     .other_ranks = rank_list(others),
                     .other_call = expected});
  }

  /// Whether each of the two ranks made the other's call nearby, at another mismatch.
  [[nodiscard]] bool is_swapped(Ref odd, Ref usual) const {
    const auto made_nearby = [this](Ref ref, const Call& wanted) {
      constexpr std::uint32_t kReach = 8;
      const std::vector<Call>& calls = job_.participants[ref.participant].calls;
      const std::size_t end = std::min<std::size_t>(calls.size(), ref.call + kReach);
      for (std::uint32_t at = ref.call - std::min(ref.call, kReach); at < end; ++at) {
        if (difference(calls[at], wanted) == Difference::kNothing &&
            calls[at].group == calls[ref.call].group &&
            !job_.match_of({ref.participant, at}).agrees) {
          return true;
        }
      }
      return false;
    };
    return made_nearby(odd, job_.call(usual)) && made_nearby(usual, job_.call(odd));
  }

  void add_disagreement(const Match& match) {
    struct Variant {
      Ref example;
      std::vector<std::int64_t> ranks;
    };
    std::map<std::string, Variant> variants;
    for (const Ref ref : job_.matching.calls_of(match)) {
      variants.try_emplace(described(job_.call(ref)), Variant{ref})
          .first->second.ranks.push_back(rank_of(ref.participant));
    }
    const auto& [expected, usual] = *std::ranges::max_element(variants, {}, [](const auto& entry) {
      return std::pair(entry.second.ranks.size(), -std::ranges::min(entry.second.ranks));
    });
    constexpr auto kProblems = std::to_array<std::string_view>({"", "type", "size", "root"});
    for (const auto& [text, variant] : variants) {
      const Difference found = difference(job_.call(variant.example), job_.call(usual.example));
      if (found == Difference::kNothing) continue;
      add(match,
          is_swapped(variant.example, usual.example) ? "order"
                                                     : kProblems[static_cast<std::size_t>(found)],
          variant.ranks, text, usual.ranks, expected);
    }
  }

  /// A rank is missing only if the others failed or hung, since its trace may simply be shorter.
  void add_absence(const Match& match) {
    const std::span<const Ref> refs = job_.matching.calls_of(match);
    const trace::ranks::Team& team = job_.matching.teams[match.team];
    const Call& first = job_.call(refs.front());
    const bool was_in_vain = std::ranges::any_of(refs, [this](Ref ref) {
      const Call& call = job_.call(ref);
      return call.failed ||
             (call.end == kUnknown && !call.on_device &&
              job_.participants[ref.participant].state != trace::ProcessState::kRunning);
    });
    if (!was_in_vain || team.matched_by == trace::ranks::MatchedBy::kNothing) return;
    std::vector<std::int64_t> present;
    for (const Ref ref : refs) present.push_back(rank_of(ref.participant));
    std::ranges::sort(present);
    std::vector<std::int64_t> absent = trace::ranks::ranks_in(team.group.ranks).listed();
    std::erase_if(absent, [&](std::int64_t rank) {
      return !in_trace_.contains(rank) || std::ranges::binary_search(present, rank) ||
             (is_point_to_point(first.kind) && rank != first.peer);
    });
    if (!absent.empty()) add(match, "missing", absent, {}, present, described(first));
  }

  /// Two ranks that enter two groups in opposite orders can block each other.
  void add_crossings() {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> first_to_go;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<std::int64_t>> against;
    for (std::uint32_t id = 0; id < job_.participants.size(); ++id) {
      const std::vector<Call>& calls = job_.participants[id].calls;
      const std::vector<std::uint32_t>& matches = job_.matching.match_of[id];
      for (std::size_t at = 1; at < calls.size(); ++at) {
        if (calls[at - 1].group == calls[at].group || is_point_to_point(calls[at - 1].kind) ||
            is_point_to_point(calls[at].kind)) {
          continue;
        }
        if (first_to_go.contains({matches[at], matches[at - 1]})) {
          against[{matches[at], matches[at - 1]}].push_back(rank_of(id));
        } else {
          first_to_go.try_emplace({matches[at - 1], matches[at]}, id);
        }
      }
    }
    const auto named = [this](std::uint32_t position) {
      const Match& match = job_.matching.matches[position];
      return fmt::format("{} in group {}", described(job_.call(job_.matching.refs[match.first])),
                         job_.matching.teams[match.team].group.name);
    };
    for (const auto& [pair, ranks] : against) {
      add(job_.matching.matches[pair.first], "order", ranks, named(pair.second),
          {rank_of(first_to_go[pair])}, named(pair.first));
    }
  }

  const Job& job_;
  std::set<std::optional<std::int64_t>> in_trace_;
  std::vector<MismatchRow> rows_;
};

}  // namespace

Table mismatches(const Job& job) { return Finder(job).run(); }

}  // namespace tracewick::analysis::ranks
