#include "analysis/status/queued_waits.hpp"

#include <algorithm>
#include <set>

namespace tracewick::analysis::status {
namespace {

using trace::Collective;
using trace::Completion;

constexpr Nanos kLongestWatchdogDelay = 1'500'000'000;

/// The oldest pending call, or a run of sends and receives, since those execute together.
std::vector<const Collective*> front_of(const Member& member) {
  std::vector<const Collective*> front;
  for (const Collective& call : member.communication.collectives) {
    if (!call.is_pending()) continue;
    if (!front.empty() && !(is_point_to_point(front[0]->kind) && is_point_to_point(call.kind)))
      break;
    front.push_back(&call);
  }
  return front;
}

Nanos waits_from(const Member& member, const Collective& call) {
  return std::max(call.call.start, member.last_completion);
}

class QueueFinder {
 public:
  explicit QueueFinder(const Roll& roll) : roll_(roll) {
    for (const auto& [rank, member] : roll.leaders) {
      if (stands_still(*member)) fronts_[rank] = front_of(*member);
      // All its calls are queued behind the stuck kernel.
      if (member->stuck_kernel()) fronts_[rank].clear();
    }
  }

  std::vector<Wait> find() && {
    for (const auto& [key, calls] : roll_.groups) {
      std::map<std::int64_t, std::vector<Wait::Waiter>> by_sequence;
      for (const auto& [rank, own] : calls.by_rank) {
        std::set<Number> peers;
        for (const Collective* const call : own) {
          if (!is_in_front(rank, call)) continue;
          const Member* const member = roll_.leaders.at(rank);
          const Wait::Waiter waiter{member, call, waits_from(*member, *call)};
          if (!is_point_to_point(call->kind)) {
            by_sequence[call->sequence.value_or(-1)].push_back(waiter);
          } else if (!peers.contains(call->peer) && add_message(calls, rank, waiter)) {
            peers.insert(call->peer);
          }
        }
      }
      for (auto& [sequence, waiting] : by_sequence)
        add_collective(calls, sequence, std::move(waiting));
    }
    return std::move(waits_);
  }

 private:
  [[nodiscard]] bool is_in_front(std::int64_t rank, const Collective* call) const {
    const auto front = fronts_.find(rank);
    return front != fronts_.end() && std::ranges::count(front->second, call) != 0;
  }

  /// The last collective that `rank` is known to have completed, or -1.
  [[nodiscard]] std::int64_t last_completed(const GroupCalls& calls, std::int64_t rank,
                                            std::int64_t most_issued) const {
    std::int64_t last = -1;
    for (const Collective* const call : calls.of(rank)) {
      if (is_point_to_point(call->kind) || !call->sequence) continue;
      if (call->completion == Completion::kDone) last = std::max(last, *call->sequence);
      // A dump may hold only the pending calls.
      if (call->is_pending() && roll_.leaders.at(rank)->communication.is_dump)
        return std::max(last, *call->sequence - 1);
    }
    const auto state = calls.states.find(rank);
    const std::int64_t stated =
        state == calls.states.end() ? -1 : state->second->last_completed.value_or(-1);
    // A number above `most_issued` includes sends and receives, and is ignored.
    return stated <= most_issued ? std::max(last, stated) : last;
  }

  void add_collective(const GroupCalls& calls, std::int64_t sequence,
                      std::vector<Wait::Waiter> waiting) {
    // Where starts are known, a call that has not started is held up by earlier work.
    const auto is_running = [](const Wait::Waiter& one) {
      return one.call->completion == Completion::kRunning;
    };
    if (std::ranges::any_of(waiting, is_running)) std::erase_if(waiting, std::not_fn(is_running));
    std::set<Number> present;
    std::int64_t most_issued = -1;
    for (const Wait::Waiter& one : waiting) {
      present.insert(one.member->owner.rank);
      most_issued = std::max(most_issued, calls.last_issued(one.member->owner.rank.value_or(-1)));
    }
    const Collective& first = *waiting.front().call;
    const bool is_meeting = holds_everyone(first.kind, first.input_bytes);
    Wait wait{calls.group, std::move(waiting)};
    for (const std::int64_t rank : calls.group->ranks.listed()) {
      if (present.contains(rank)) continue;
      const auto leader = roll_.leaders.find(rank);
      if (leader == roll_.leaders.end()) {
        wait.unseen.push_back(rank);
        continue;
      }
      const std::int64_t completed = last_completed(calls, rank, most_issued);
      // The rank completed a call that the waiters never issued, so their dumps are stale.
      if (is_meeting && completed > most_issued) return;
      if (completed >= sequence) {
        wait.finished.push_back(rank);
      } else if (calls.last_issued(rank) < sequence || fronts_.contains(rank) ||
                 leader->second->has_failed()) {
        wait.missing.push_back(rank);
      }
    }
    if (is_meeting && !wait.finished.empty()) wait.missing = wait.unseen = {};
    // The root of a broadcast finishes although others are missing.
    if (!wait.missing.empty() || !wait.unseen.empty()) wait.finished = {};
    waits_.push_back(std::move(wait));
  }

  bool add_message(const GroupCalls& calls, std::int64_t rank, const Wait::Waiter& waiter) {
    const Collective& call = *waiter.call;
    Wait wait{calls.group, {waiter}};
    if (call.peer && !roll_.leaders.contains(*call.peer)) {
      wait.unseen = {*call.peer};
    } else if (call.peer) {
      const auto answers = [&](const Collective* other) {
        if (!is_point_to_point(other->kind) || other->kind == call.kind || other->tag != call.tag ||
            other->peer.value_or(rank) != rank) {
          return false;
        }
        if (other->is_pending() && fronts_.contains(*call.peer))
          return is_in_front(*call.peer, other);
        return other->sequence && other->sequence >= call.sequence;
      };
      // If the peer has the matching call, this one only waits for the rest of its batch.
      if (std::ranges::any_of(calls.of(*call.peer), answers)) {
        if (fronts_.at(rank).size() > 1) return false;
      } else {
        wait.missing = {*call.peer};
      }
    }
    waits_.push_back(std::move(wait));
    return true;
  }

  const Roll& roll_;
  std::map<std::int64_t, std::vector<const Collective*>> fronts_;  // For stalled ranks.
  std::vector<Wait> waits_;
};

}  // namespace

bool stands_still(const Member& member) {
  const auto& calls = member.communication.collectives;
  const auto oldest = std::ranges::find_if(calls, &Collective::is_pending);
  if (oldest == calls.end()) return false;
  if (member.communication.is_dump || oldest->failed) return true;
  const bool left_well = member.state == trace::ProcessState::kExited && !member.has_failed();
  return !left_well && member.since(waits_from(member, *oldest)) >= kLongestWatchdogDelay;
}

std::vector<Wait> find_queued_waits(const Roll& roll) { return QueueFinder(roll).find(); }

}  // namespace tracewick::analysis::status
