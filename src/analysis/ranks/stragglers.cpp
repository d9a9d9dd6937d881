#include "analysis/ranks/stragglers.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/ranks/cause.hpp"
#include "analysis/ranks/episodes.hpp"
#include "trace/error.hpp"
#include "trace/fold.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::ranks {
namespace {

constexpr std::size_t kMostWindows = 1000;
constexpr std::size_t kMostWorkers = 32;
constexpr const char* kBeganLate =
    "it began its step late, for a reason that the trace does not show";

/// Compares a suspect with its peer, in the time before each collective for which it was late.
struct Inquiry {
  Suspect suspect;
  std::uint32_t peer = kNone;
  Question own;
  Question peers;
  Nanos late = 0;      ///< In the collectives that are examined.
  Nanos all_late = 0;  ///< In all its late collectives.
  Cause cause;

  /// The cause's share of the suspect's net delay: its lateness less its earliness.
  [[nodiscard]] std::optional<double> net_share() const {
    if (!cause.share || all_late <= suspect.total || suspect.total <= 0) return cause.share;
    return std::min(
        1.0, *cause.share * static_cast<double>(all_late) / static_cast<double>(suspect.total));
  }
};

struct StragglerRow {
  Owner owner;
  Nanos delay_ns = 0;
  std::string cause, cause_kind;
  Text name, file;
  Number line;
  std::optional<double> cause_share;
  std::string per;
  std::int64_t rounds = 0, late_rounds = 0;
  Nanos total_ns = 0;
  std::string waiting_ranks, through_ranks;
  Number peer_rank, first_step, last_step;
  TRACEWICK_FIELDS(owner, delay_ns, cause, cause_kind, name, file, line, cause_share, per, rounds,
                   late_rounds, total_ns, waiting_ranks, through_ranks, peer_rank, first_step,
                   last_step)
};

Nanos merged_length(std::vector<Interval>& windows) {
  std::ranges::sort(windows, {}, &Interval::start);
  Uncounted uncounted;
  Nanos length = 0;
  for (Interval& window : windows) {
    window.start = window.end - uncounted.part_of(window);
    length += window.length();
  }
  std::erase_if(windows, [](Interval window) { return window.length() == 0; });
  return length;
}

class Investigator {
 public:
  Investigator(const Job& job, const Lateness& lateness) : job_(job), lateness_(lateness) {}

  [[nodiscard]] Inquiry open(Suspect suspect) const {
    const std::uint32_t id = suspect.participant;
    Inquiry inquiry{std::move(suspect)};
    std::map<std::uint32_t, Nanos> lateness_by_peer;
    for (const std::uint32_t call : inquiry.suspect.late_calls) {
      lateness_by_peer[typical_of(arrivals({id, call})).participant] += lateness_[{id, call}].late;
    }
    inquiry.peer = inquiry.suspect.peer;
    if (lateness_by_peer.empty()) return inquiry;
    inquiry.peer = std::ranges::max_element(lateness_by_peer, {}, [](const auto& entry) {
                     return entry.second;
                   })->first;
    inquiry.own = about(id);
    inquiry.peers = about(inquiry.peer);
    const std::vector<std::uint32_t>& calls = inquiry.suspect.late_calls;
    const Nanos most = longest_usual_delay(inquiry.suspect);
    for (const std::uint32_t call : calls) inquiry.all_late += lateness_[{id, call}].late;
    for (std::size_t at = calls.size(); at > 0 && inquiry.own.windows.size() < kMostWindows; --at) {
      if (lateness_[{id, calls[at - 1]}].late <= most) add_windows({id, calls[at - 1]}, inquiry);
    }
    return inquiry;
  }

  /// Asks about the loader workers of `id`: processes of its rank that make no collectives.
  [[nodiscard]] std::vector<Question> about_workers(std::uint32_t id,
                                                    const Question& parent) const {
    const Participant& owner = job_.participants[id];
    const Interval time{parent.windows.front().start, parent.windows.back().end};
    std::vector<Question> questions;
    for (const Participant& other : job_.participants) {
      if (other.rank == owner.rank && other.clock == owner.clock && other.calls.empty() &&
          other.life.start > owner.life.start && other.life.shared_with(time) > 0 &&
          questions.size() < kMostWorkers) {
        questions.push_back({other.part, other.position, {time}});
      }
    }
    return questions;
  }

 private:
  /// The longest delay to examine. A rare stall, however long, does not explain why a rank is late
  /// in most rounds.
  [[nodiscard]] Nanos longest_usual_delay(const Suspect& suspect) const {
    constexpr Nanos kTimesTheMean = 20;
    constexpr std::int64_t kMostRoundsPercent = 60;
    if (suspect.total <= 0 || 100 * suspect.late_rounds < kMostRoundsPercent * suspect.rounds)
      return trace::kAllTime.end;
    const Nanos most = kTimesTheMean * suspect.delay();
    Nanos usual = 0;
    for (const std::uint32_t call : suspect.late_calls) {
      const Nanos delay = lateness_[{suspect.participant, call}].late;
      usual += delay <= most ? delay : 0;
    }
    return 2 * usual >= suspect.total ? most : trace::kAllTime.end;
  }

  [[nodiscard]] std::span<const Ref> arrivals(Ref ref) const {
    return job_.arrivals(job_.match_of(ref));
  }
  [[nodiscard]] Question about(std::uint32_t id) const {
    return {job_.participants[id].part, job_.participants[id].position};
  }

  /// The time before a call, from `met` or else from the start of its step, on the rank's own
  /// clock.
  [[nodiscard]] Interval window_before(Ref ref, Nanos met) const {
    const trace::ranks::Correction correction = job_.clocks.correction_for(ref.participant);
    const Participant& owner = job_.participants[ref.participant];
    const Call& call = job_.call(ref);
    const Nanos first =
        call.step == kNone ? owner.life.start : owner.steps.list[call.step].time.start;
    return {met == kUnknown ? first : correction.undone(met), correction.undone(call.start)};
  }

  void add_windows(Ref late, Inquiry& inquiry) const {
    const std::span<const Ref> all = arrivals(late);
    const auto peer = std::ranges::find(all, inquiry.peer, &Ref::participant);
    if (peer == all.end() || job_.call(*peer).start >= job_.call(late).start) return;
    const Nanos peer_met = lateness_.before(*peer, late.participant).start;
    const Nanos own_met = lateness_.before(late, inquiry.peer).start;
    // An earlier bucket may end between their calls. Both windows then begin before that bucket.
    const bool is_same_meeting = own_met <= job_.call(*peer).start;
    const Interval own = window_before(late, is_same_meeting ? own_met : peer_met);
    const Interval peers = window_before(*peer, peer_met);
    if (own.start < job_.participants[late.participant].events_from ||
        peers.start < job_.participants[inquiry.peer].events_from) {
      return;
    }
    inquiry.own.windows.push_back(own);
    inquiry.peers.windows.push_back(peers);
    inquiry.late += lateness_[late].late;
  }

  const Job& job_;
  const Lateness& lateness_;
};

void find_causes(std::vector<Inquiry>& inquiries, const Ask& ask) {
  // If the windows explain no more than 1/3 of the lateness, the rank was late before them.
  constexpr int kExplainedOneIn = 3;
  std::vector<Question> questions;
  std::vector<std::pair<Inquiry*, Nanos>> asked;
  for (Inquiry& inquiry : inquiries) {
    const Nanos excess = merged_length(inquiry.own.windows) - merged_length(inquiry.peers.windows);
    if (inquiry.own.windows.empty() || inquiry.peers.windows.empty()) {
      inquiry.cause.text = "the events of that time are not in the trace";
    } else if (excess <= inquiry.late / kExplainedOneIn) {
      inquiry.cause.text = kBeganLate;
    } else {
      questions.insert(questions.end(), {inquiry.own, inquiry.peers});
      asked.emplace_back(&inquiry, excess);
    }
  }
  if (questions.empty()) return;
  const std::vector<Profile> profiles = ask(questions);
  for (std::size_t at = 0; at < asked.size(); ++at) {
    const Profile& own = profiles[2 * at];
    const Profile& peers = profiles[(2 * at) + 1];
    Cause& cause = asked[at].first->cause;
    if (own.is_known && peers.is_known) {
      const auto [inquiry, excess] = asked[at];
      cause = find_cause(own, peers, excess);
      // The rest of its lateness came before the windows.
      const double seen = std::min(1.0, static_cast<double>(excess) /
                                            static_cast<double>(std::max<Nanos>(1, inquiry->late)));
      if (cause.share) *cause.share *= seen;
      if (2 * seen <= 1 && kExplainedOneIn * cause.share.value_or(0) <= 1)
        cause = {.text = kBeganLate};
    } else {
      cause.text = "its file, or its peer's, could not be read a second time to find the cause";
    }
  }
}

void look_at_workers(std::vector<Inquiry>& inquiries, const Investigator& investigator,
                     const Ask& ask) {
  struct Asked {
    Cause* cause;
    std::size_t first, own, peers;
  };
  std::vector<Question> questions;
  std::vector<Asked> asked;
  for (Inquiry& inquiry : inquiries) {
    if (inquiry.cause.kind != "data" || !inquiry.cause.code.text.empty()) continue;
    const auto own = investigator.about_workers(inquiry.suspect.participant, inquiry.own);
    if (own.empty()) continue;
    const auto peers = investigator.about_workers(inquiry.peer, inquiry.peers);
    asked.push_back({&inquiry.cause, questions.size(), own.size(), peers.size()});
    questions.insert(questions.end(), own.begin(), own.end());
    questions.insert(questions.end(), peers.begin(), peers.end());
  }
  if (questions.empty()) return;
  const std::vector<Profile> profiles = ask(questions);
  for (const auto& [cause, first, own, peers] : asked) {
    if (!std::ranges::all_of(std::span(profiles).subspan(first, own + peers), &Profile::is_known)) {
      continue;
    }
    blame_workers(*cause, {&profiles[first], own}, {&profiles[first] + own, peers});
  }
}

/// Explains the suspects whose events were overwritten.
void look_at_histories(std::vector<Inquiry>& inquiries, const Job& job, Histories histories) {
  for (Inquiry& inquiry : inquiries) {
    const std::uint32_t id = inquiry.suspect.participant;
    if (inquiry.cause.kind != "unknown" || inquiry.peer == kNone || !inquiry.suspect.by_step)
      continue;
    const auto has_lost = [&job](std::uint32_t one) {
      const Participant& own = job.participants[one];
      return own.events_from > own.life.start || own.calls_from != trace::kAllTime.start;
    };
    if (histories[id] == nullptr || histories[inquiry.peer] == nullptr ||
        !(has_lost(id) || has_lost(inquiry.peer))) {
      continue;
    }
    Suspect examined = inquiry.suspect;
    if (!examined.is_from_history)
      examined.first_step = job.participants[id].steps.list.front().number;
    Cause cause = cause_in_history(examined, *histories[id], *histories[inquiry.peer]);
    if (cause.kind != "unknown") inquiry.cause = std::move(cause);
  }
}

}  // namespace

std::vector<Profile> answer_all(const trace::Trace& trace, std::span<const Question> questions) {
  std::map<std::uint32_t, std::vector<std::size_t>> by_part;
  for (std::size_t at = 0; at < questions.size(); ++at) by_part[questions[at].part].push_back(at);
  const std::vector<std::pair<std::uint32_t, std::vector<std::size_t>>> work(by_part.begin(),
                                                                             by_part.end());
  std::vector<Profile> profiles(questions.size());
  trace::parallel_for(work.size(), trace::available_threads(), [&](std::size_t index) {
    const trace::PartSource& source = trace[work[index].first];
    if (source.bytes == 0) return;  // A pipe cannot be read twice.
    trace::Progress unseen;
    try {
      const auto part = trace::read_part(source, trace::threads_per_part(trace), unseen);
      for (const std::size_t at : work[index].second) profiles[at] = answer(*part, questions[at]);
    } catch (const trace::FileError&) {
      return;  // The profiles stay unknown, which the straggler's cause then says.
    }
  });
  return profiles;
}

Table stragglers(const Job& job, const Lateness& lateness, Histories histories, const Ask& ask) {
  const Investigator investigator(job, lateness);
  std::vector<Inquiry> inquiries;
  std::vector<Suspect> suspects = find_suspects(job, lateness);
  add_episodes(job, lateness, histories, suspects);
  inquiries.reserve(suspects.size());
  for (Suspect& suspect : suspects) inquiries.push_back(investigator.open(std::move(suspect)));
  find_causes(inquiries, ask);
  look_at_workers(inquiries, investigator, ask);
  look_at_histories(inquiries, job, histories);

  std::vector<StragglerRow> rows;
  for (const Inquiry& inquiry : inquiries) {
    const Suspect& suspect = inquiry.suspect;
    const Cause& cause = inquiry.cause;
    if (!suspect.is_certain && !cause.is_exclusive) continue;
    const Participant& own = job.participants[suspect.participant];
    rows.push_back(
        {.owner = {own.id, own.pid, own.rank},
         .delay_ns = suspect.delay(),
         .cause = cause.text,
         .cause_kind = std::string(cause.kind),
         .name = text_or_null(cause.code.text),
         .file = text_or_null(cause.code.file),
         .line = cause.code.file.empty() ? Number() : cause.code.line,
         .cause_share = inquiry.net_share(),
         .per = suspect.by_step ? "step" : "collective",
         .rounds = suspect.rounds,
         .late_rounds = suspect.late_rounds,
         .total_ns = suspect.total,
         .waiting_ranks = trace::ranks::rank_list(suspect.waiting),
         .through_ranks = trace::ranks::rank_list(suspect.through),
         .peer_rank = inquiry.peer == kNone ? std::nullopt : job.participants[inquiry.peer].rank,
         .first_step = suspect.first_step,
         .last_step = suspect.last_step});
  }
  return {"stragglers", ranked(std::move(rows), &StragglerRow::delay_ns)};
}

}  // namespace tracewick::analysis::ranks
