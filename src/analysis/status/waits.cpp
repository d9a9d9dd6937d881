#include "analysis/status/waits.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/status/host_waits.hpp"
#include "analysis/status/queued_waits.hpp"

namespace tracewick::analysis::status {
namespace {

using trace::Collective;
using trace::CollectiveKind;
using trace::ProcessState;

/// Finds the waits of the ranks that `find_queued_waits` does not cover.
class Finder {
 public:
  explicit Finder(const Roll& roll) : roll_(roll), leaders_(roll.leaders) {
    for (const auto& [rank, member] : leaders_) {
      if (member->state == ProcessState::kRunning && member->read_at)
        first_read_ = std::min(first_read_, *member->read_at);
      if (stands_still(*member)) in_queues_.insert(member);
    }
  }

  std::vector<Wait> find() && {
    for (const auto& [key, calls] : roll_.groups) {
      add_collective(calls);
      for (const auto& [rank, own] : calls.by_rank) add_messages(calls, rank, own);
    }
    return std::move(waits_);
  }

 private:
  /// A device call whose completion is unknown also counts, though it may have finished.
  [[nodiscard]] bool may_wait(const Member& member, const Collective& call) const {
    const bool is_queued = call.on_device || call.is_pending();
    if (call.completion == trace::Completion::kDone || (is_queued && in_queues_.contains(&member)))
      return false;
    // The files are read one after another, so a file read earlier may lack the matching call.
    if (member.state == ProcessState::kRunning && call.call.start > first_read_) return false;
    if (call.failed) return true;
    if (member.state == ProcessState::kExited && !member.has_failed()) return false;
    // Gloo does not tell us that a receive has timed out.
    if (call.end) return member.failure && call.kind == CollectiveKind::kReceive;
    return is_queued || host_wait(member, call);
  }

  static Wait::Waiter waiter_of(const Member* member, const Collective* call) {
    const auto wait = call->on_device || call->end ? std::nullopt : host_wait(*member, *call);
    return {member, call, wait ? wait->from : call->call.start, !wait || wait->is_seen};
  }

  void add_collective(const GroupCalls& calls) {
    if (calls.by_rank.empty()) return;
    const std::vector<std::int64_t> ranks = calls.group->ranks.listed();
    std::int64_t all_entered = std::numeric_limits<std::int64_t>::max();
    for (const std::int64_t rank : ranks) {
      if (leaders_.contains(rank)) all_entered = std::min(all_entered, calls.last_issued(rank));
    }
    // Each rank's first call that another has not reached; failing that, its first unfinished one.
    Wait blocked{calls.group};
    Wait unfinished{calls.group};
    for (const auto& [rank, own] : calls.by_rank) {
      const Member* const member = leaders_.at(rank);
      const auto add_first = [&, &ranks_calls = own](Wait& wait, const auto& fits) {
        const auto found = std::ranges::find_if(ranks_calls, [&](const Collective* call) {
          return !is_point_to_point(call->kind) && may_wait(*member, *call) && fits(*call);
        });
        if (found != ranks_calls.end()) wait.waiting.push_back(waiter_of(member, *found));
      };
      add_first(blocked, [&](const Collective& call) { return call.sequence > all_entered; });
      add_first(unfinished, [&](const Collective& call) {
        return !call.on_device || call.sequence == all_entered;
      });
    }
    // On the host, some ranks can pass a gather that holds others, so group by sequence number.
    // With device calls the hosts merely run ahead, so those form one wait.
    std::map<Number, Wait> by_sequence;
    for (const Wait::Waiter& waiter : (blocked.waiting.empty() ? unfinished : blocked).waiting) {
      const Number turn = waiter.call->on_device ? Number() : waiter.call->sequence;
      by_sequence.try_emplace(turn, calls.group).first->second.waiting.push_back(waiter);
    }
    for (auto& [turn, wait] : by_sequence) add_wait(calls, ranks, std::move(wait));
  }

  void add_wait(const GroupCalls& calls, std::span<const std::int64_t> ranks, Wait wait) {
    const auto sequence = [](const Wait::Waiter& waiter) { return waiter.call->sequence; };
    const Collective& first = *std::ranges::min(wait.waiting, {}, sequence).call;
    for (const std::int64_t rank : ranks) {
      if (!leaders_.contains(rank)) {
        wait.unseen.push_back(rank);
      } else if (calls.last_issued(rank) < first.sequence) {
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
      Wait wait{calls.group, {waiter_of(member, call)}};
      if (call->peer)
        (leaders_.contains(*call->peer) ? wait.missing : wait.unseen).push_back(*call->peer);
      if (wait.missing.empty() && (call->on_device || call->end)) continue;
      reported.insert(call->peer);
      waits_.push_back(std::move(wait));
    }
  }

  const Roll& roll_;
  const std::unordered_map<std::int64_t, const Member*>& leaders_;
  std::set<const Member*> in_queues_;
  trace::Nanos first_read_ = trace::kAllTime.end;
  std::vector<Wait> waits_;
};

/// A call with no visible waiter may be polled. Drops it if others wait for its rank and all its
/// missing ranks are waiting too, since its rank is then stuck elsewhere.
void drop_unawaited_calls(std::vector<Wait>& waits) {
  std::set<Number> awaited;
  std::set<Number> waiting;
  for (const Wait& wait : waits) {
    for (const Wait::Waiter& waiter : wait.waiting) {
      if (waiter.is_seen) waiting.insert(waiter.member->owner.rank);
    }
    if (std::ranges::any_of(wait.waiting, &Wait::Waiter::is_seen))
      awaited.insert(wait.missing.begin(), wait.missing.end());
  }
  for (Wait& wait : waits) {
    if (!std::ranges::all_of(wait.missing, [&](Number rank) { return waiting.contains(rank); }))
      continue;
    std::erase_if(wait.waiting, [&](const Wait::Waiter& waiter) {
      return !waiter.is_seen && awaited.contains(waiter.member->owner.rank);
    });
  }
  std::erase_if(waits, [](const Wait& wait) { return wait.waiting.empty(); });
}

/// Whether `member` has made steps for a while during the wait, and still does.
bool steps_during(const Wait& wait, const Member& member) {
  constexpr Nanos kWhile = 1'000'000'000;
  constexpr Nanos kStepsToAStandstill = 10;
  if (!member.last_step || wait.waiting.front().call->failed) return false;
  const Interval step = member.last_step->host;
  return step.start > wait.waiting.front().from + kWhile &&
         wait.waiting.front().member->since(step.end) <
             std::max(kWhile, kStepsToAStandstill * step.length());
}

bool has_gone_on(const Wait::Waiter& waiter) {
  const trace::Communication& own = waiter.member->communication;
  return own.is_dump && own.has_gone_on_from(*waiter.call);
}

/// A dead or hung rank writes no dump. But if most dumps are absent, the user just left them out.
bool has_most_dumps(std::span<const Member> members) {
  std::size_t dumps = 0;
  std::size_t world = 0;
  for (const Member& member : members) {
    if (!member.communication.is_dump || !member.sees_collectives) continue;
    ++dumps;
    for (const trace::Group& group : member.communication.groups)
      world = std::max(world, group.ranks.size());
  }
  return dumps != 0 && 2 * dumps >= world;
}

/// The ranks that others wait for and that wait for nobody, each with its reason.
std::map<std::int64_t, std::string_view> ranks_at_root(std::span<const Wait> waits,
                                                       bool absence_tells) {
  std::map<std::int64_t, std::string_view> reasons;
  std::set<std::int64_t> waiting;
  for (const Wait& wait : waits) {
    if (wait.is_outrun() || wait.is_passed_over) continue;
    for (const std::int64_t rank : wait.missing) reasons.try_emplace(rank, "missing");
    waiting.insert(wait.blocked.begin(), wait.blocked.end());
    if (absence_tells && wait.missing.empty()) {
      for (const std::int64_t rank : wait.unseen) reasons[rank] = "no_dump";
    }
    for (const Wait::Waiter& waiter : wait.waiting) {
      const std::int64_t rank = waiter.member->owner.rank.value_or(-1);
      if (wait.finished.empty()) {
        waiting.insert(rank);
      } else {
        reasons[rank] = "unfinished";
      }
    }
  }
  std::erase_if(reasons, [&](const auto& entry) { return waiting.contains(entry.first); });
  // A rank without a dump may only be waiting for one that is known to be at fault.
  const auto lacks_dump = [](const auto& entry) { return entry.second == "no_dump"; };
  if (!std::ranges::all_of(reasons, lacks_dump)) std::erase_if(reasons, lacks_dump);
  return reasons;
}

}  // namespace

std::vector<Wait> find_waits(std::span<const Member> members) {
  const Roll roll(members);
  std::vector<Wait> waits = Finder(roll).find();
  drop_unawaited_calls(waits);
  for (Wait& wait : waits) {
    std::ranges::copy_if(wait.missing, std::back_inserter(wait.blocked), [&](std::int64_t rank) {
      return roll.leaders.at(rank)->may_be_blocked_by_device();
    });
    std::ranges::copy_if(wait.missing, std::back_inserter(wait.stepping), [&](std::int64_t rank) {
      return steps_during(wait, *roll.leaders.at(rank));
    });
  }
  std::ranges::move(find_queued_waits(roll), std::back_inserter(waits));
  for (Wait& wait : waits) {
    wait.is_passed_over =
        wait.group->backend == "gloo" && std::ranges::all_of(wait.waiting, has_gone_on);
  }
  return waits;
}

std::vector<SuspectRow> find_suspects(std::span<const Member> members,
                                      std::span<const Wait> waits) {
  const Roll roll(members);
  std::vector<SuspectRow> suspects;
  for (const auto& [rank, reason] : ranks_at_root(waits, has_most_dumps(members))) {
    SuspectRow& row = suspects.emplace_back(rank, std::string(reason));
    if (reason != "missing") continue;
    const Member* const member = roll.leaders.at(rank);
    row.kernel = member->stuck_kernel();
    const bool has_gone_on = std::ranges::any_of(waits, [member](const Wait& wait) {
      return wait.is_passed_over &&
             std::ranges::count(wait.waiting, member, &Wait::Waiter::member) != 0;
    });
    if (row.kernel || (stands_still(*member) && !has_gone_on)) row.reason = "not_started";
  }
  return suspects;
}

}  // namespace tracewick::analysis::status
