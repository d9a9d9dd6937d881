#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/status/member.hpp"

namespace tracewick::analysis::status {

/// The calls that each rank made in one group.
struct GroupCalls {
  const trace::Group* group = nullptr;
  std::map<std::int64_t, std::vector<const trace::Collective*>> by_rank;
  std::map<std::int64_t, const trace::GroupState*> states;

  [[nodiscard]] std::span<const trace::Collective* const> of(std::int64_t rank) const {
    const auto own = by_rank.find(rank);
    return own == by_rank.end() ? std::span<const trace::Collective* const>() : own->second;
  }

  /// The sequence number of the rank's last collective, or -1.
  [[nodiscard]] std::int64_t last_issued(std::int64_t rank) const {
    std::int64_t last = -1;
    for (const trace::Collective* call : of(rank)) {
      if (!is_point_to_point(call->kind)) last = std::max(last, call->sequence.value_or(-1));
    }
    return last;
  }
};

/// The ranks whose collectives are known, and their groups.
struct Roll {
  explicit Roll(std::span<const Member> members) {
    for (const Member& member : members) {
      if (!member.leads_rank || !member.sees_collectives || !member.owner.rank) continue;
      const std::int64_t rank = *member.owner.rank;
      leaders[rank] = &member;
      std::vector<GroupCalls*> known;
      for (const trace::Group& group : member.communication.groups) {
        const std::int64_t first = group.ranks.empty() ? -1 : group.ranks[0];
        known.push_back(&groups[{group.name, group.generation, group.ranks.size(), first}]);
        known.back()->group = &group;
      }
      for (const trace::Collective& call : member.communication.collectives)
        known[call.group]->by_rank[rank].push_back(&call);
      for (const trace::GroupState& state : member.communication.states) {
        if (state.group < known.size()) known[state.group]->states[rank] = &state;
      }
    }
  }

  std::unordered_map<std::int64_t, const Member*> leaders;
  std::map<std::tuple<std::string, std::uint32_t, std::size_t, std::int64_t>, GroupCalls> groups;
};

}  // namespace tracewick::analysis::status
