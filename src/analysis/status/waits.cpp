#include "analysis/status/waits.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

namespace tracewick::analysis::status {
namespace {

using trace::Collective;
using trace::CollectiveKind;
using trace::ProcessState;

/// The calls that each rank made in one group.
struct GroupCalls {
  const trace::Group* group = nullptr;
  std::map<std::int64_t, std::vector<const Collective*>> by_rank;
};

class Finder {
 public:
  explicit Finder(std::span<const Member> members) {
    for (const Member& member : members) {
      if (member.state == ProcessState::kRunning && member.read_at) {
        first_read_ = std::min(first_read_, *member.read_at);
      }
      if (!member.leads_rank || !member.sees_collectives || !member.owner.rank) continue;
      const std::int64_t rank = *member.owner.rank;
      leaders_[rank] = &member;
      std::vector<GroupCalls*> known;
      for (const trace::Group& group : member.communication.groups) {
        const std::int64_t first = group.ranks.empty() ? -1 : group.ranks[0];
        known.push_back(&groups_[{group.name, group.generation, group.ranks.size(), first}]);
        known.back()->group = &group;
      }
      for (const Collective& call : member.communication.collectives) {
        known[call.group]->by_rank[rank].push_back(&call);
      }
    }
  }

  std::vector<Wait> find() && {
    for (const auto& [key, calls] : groups_) {
      add_collective(calls);
      for (const auto& [rank, own] : calls.by_rank) add_messages(calls, rank, own);
    }
    return std::move(waits_);
  }

 private:
  /// The end of work on a device is not seen from the host, so there it is only a possibility.
  [[nodiscard]] bool may_wait(const Member& member, const Collective& call) const {
    // The files are read one after another, and a later call may be missing from an earlier one.
    if (member.state == ProcessState::kRunning && call.call.start > first_read_) return false;
    if (call.failed) return true;
    if (member.state == ProcessState::kExited && !member.has_failed()) return false;
    // Gloo does not tell us that a receive has timed out.
    return !call.end || (member.failure && call.kind == CollectiveKind::kReceive);
  }

  static std::int64_t last_sequence(const GroupCalls& calls, std::int64_t rank) {
    const auto own = calls.by_rank.find(rank);
    if (own == calls.by_rank.end()) return -1;
    std::int64_t last = -1;
    for (const Collective* call : own->second) {
      if (!is_point_to_point(call->kind)) last = std::max(last, call->sequence.value_or(-1));
    }
    return last;
  }

  void add_collective(const GroupCalls& calls) {
    if (calls.by_rank.empty()) return;
    const std::vector<std::int64_t> ranks = calls.group->ranks.listed();
    std::int64_t all_entered = std::numeric_limits<std::int64_t>::max();
    for (const std::int64_t rank : ranks) {
      if (leaders_.contains(rank)) all_entered = std::min(all_entered, last_sequence(calls, rank));
    }
    // Each rank's first call that another has not reached; failing that, its first unfinished one.
    Wait blocked{calls.group};
    Wait unfinished{calls.group};
    for (const auto& [rank, own] : calls.by_rank) {
      const Member* const member = leaders_.at(rank);
      const auto add_first = [&, &own = own](Wait& wait, const auto& fits) {
        const auto found = std::ranges::find_if(own, [&](const Collective* call) {
          return !is_point_to_point(call->kind) && may_wait(*member, *call) && fits(*call);
        });
        if (found != own.end()) wait.waiting.push_back({member, *found});
      };
      add_first(blocked, [&](const Collective& call) { return call.sequence > all_entered; });
      add_first(unfinished, [&](const Collective& call) {
        return !call.on_device || call.sequence == all_entered;
      });
    }
    Wait& wait = blocked.waiting.empty() ? unfinished : blocked;
    if (wait.waiting.empty()) return;
    const auto sequence = [](const Wait::Waiter& waiter) { return waiter.call->sequence; };
    const Collective& first = *std::ranges::min(wait.waiting, {}, sequence).call;
    for (const std::int64_t rank : ranks) {
      if (!leaders_.contains(rank)) {
        wait.unseen.push_back(rank);
      } else if (last_sequence(calls, rank) < first.sequence) {
        wait.missing.push_back(rank);
      }
    }
    const bool agree = std::ranges::all_of(
        wait.waiting, [&](const Wait::Waiter& waiter) { return waiter.call->kind == first.kind; });
    if (!first.on_device || !wait.missing.empty() || !agree) waits_.push_back(std::move(wait));
  }

  static bool is_answered(const GroupCalls& calls, std::int64_t rank, const Collective& call) {
    const auto other = calls.by_rank.find(call.peer.value_or(-1));
    return other != calls.by_rank.end() &&
           std::ranges::any_of(other->second, [&](const Collective* answer) {
             if (!is_point_to_point(answer->kind) || answer->kind == call.kind) return false;
             if (answer->tag != call.tag) return false;
             return !answer->peer || (answer->peer == rank &&
                                      (!answer->sequence || answer->sequence >= call.sequence));
           });
  }

  void add_messages(const GroupCalls& calls, std::int64_t rank,
                    const std::vector<const Collective*>& own) {
    const Member* const member = leaders_.at(rank);
    std::set<std::optional<std::int64_t>> reported;
    for (const Collective* call : own) {
      if (!is_point_to_point(call->kind) || !may_wait(*member, *call)) continue;
      if (reported.contains(call->peer) || is_answered(calls, rank, *call)) continue;
      Wait wait{calls.group, {{member, call}}};
      if (call->peer) (leaders_.contains(*call->peer) ? wait.missing : wait.unseen) = {*call->peer};
      if (wait.missing.empty() && (call->on_device || call->end)) continue;
      reported.insert(call->peer);
      waits_.push_back(std::move(wait));
    }
  }

  std::unordered_map<std::int64_t, const Member*> leaders_;
  std::map<std::tuple<std::string, std::uint32_t, std::size_t, std::int64_t>, GroupCalls> groups_;
  trace::Nanos first_read_ = trace::kAllTime.end;
  std::vector<Wait> waits_;
};

}  // namespace

std::vector<Wait> find_waits(std::span<const Member> members) { return Finder(members).find(); }

}  // namespace tracewick::analysis::status
