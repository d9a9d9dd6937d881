#include "analysis/report.hpp"

#include <map>

#include "analysis/summary.hpp"
#include "trace/packing.hpp"
#include "trace/text.hpp"

namespace tracewick::analysis {

namespace {

namespace fs = std::filesystem;
using ranks::Profile;
using ranks::Question;

// Python works out the rows of the next two tables from the other tables.
struct FindingRow {
  std::string kind, text, evidence;
  Nanos at_stake_ns = 0;
  Number rank;
  bool failure = false;
  /// Where the timeline shows it best.
  Number process, start_ns, duration_ns;
  /// The user's code that it blames.
  Text function, file;
  Number line;
  TRACEWICK_FIELDS(kind, text, evidence, at_stake_ns, rank, failure, process, start_ns, duration_ns,
                   function, file, line)
};

struct CompileDifferenceRow {
  std::string function, label, file;
  std::uint32_t line = 0;
  std::string kind, variant, ranks;
  Nanos total_ns = 0;
  TRACEWICK_FIELDS(function, label, file, line, kind, variant, ranks, total_ns)
};

Tables tables_of(Summary joined, const ranks::Ask& ask) {
  for (UnreadableRow& row : joined.unreadable) {
    // Paths are absolute on Ray, so they are made absolute here too, and both tables are the same.
    row.file = trace::valid_utf8(fs::absolute(row.file).lexically_normal().string());
  }
  Tables tables{{"findings", std::vector<FindingRow>()},
                {"compile_differences", std::vector<CompileDifferenceRow>()},
                {"unreadable", std::move(joined.unreadable)},
                losses_table(joined.losses)};
  auto& all = joined.analyses;
  std::get<model::Graphs>(all).credit_replays(
      std::get<CallTimes>(all), std::get<gpu::Attribution>(all), std::get<model::Efficiency>(all));
  const auto finish = [&](auto& analysis) {
    auto& history = std::get<History>(joined.analyses);
    if constexpr (requires { analysis.finish(tables, history, ask); }) {
      analysis.finish(tables, history, ask);
    } else {
      analysis.finish(tables);
    }
  };
  std::apply([&](auto&... each) { (finish(each), ...); }, joined.analyses);
  return tables;
}

Summary with_something_read(Summary joined) {
  if (joined.parts != 0 && joined.unreadable.size() == joined.parts) {
    refuse_unreadable(joined.unreadable.front(),
                      joined.parts > 1 ? "; no other file can be read either" : "");
  }
  return joined;
}

}  // namespace

Tables report(const trace::Trace& trace, trace::Progress& progress, bool is_brief) {
  trace::expect_fold(trace, progress);
  return tables_of(with_something_read(summarize(trace, progress, {.is_brief = is_brief})),
                   [&trace](std::span<const Question> questions) {
                     return ranks::answer_all(trace, questions);
                   });
}

Tables outline(const trace::Trace& trace) {
  trace::Progress unseen;
  return tables_of(
      summarize(trace, unseen, {.scans = false, .is_brief = true}),
      [](std::span<const Question> questions) { return std::vector<Profile>(questions.size()); });
}

std::string stage_layout() { return trace::layout_of<std::tuple<Summary, Question, Profile>>(); }

std::string packed_summary(const trace::PartSource& source, trace::PartNumber number,
                           bool is_brief) {
  trace::Progress unseen;
  return trace::pack(summarize(source, 1, unseen, number, {.is_brief = is_brief}));
}

std::string packed_answers(const trace::PartSource& source, std::string_view questions) {
  return trace::pack(ranks::answer_all({source}, trace::unpack<std::vector<Question>>(questions)));
}

struct Joiner::State {
  Summary joined;
};

Joiner::Joiner() : state_(std::make_unique<State>()) {}
Joiner::~Joiner() = default;

void Joiner::add(std::string_view summary) {
  auto unpacked = trace::unpack<Summary>(summary);
  trace::join(state_->joined, unpacked);
}

void Joiner::add_unreadable(const fs::path& file, const std::string& error) {
  Summary summary = summary_without(file, error);
  trace::join(state_->joined, summary);
}

Tables Joiner::finish(const AskParts& ask) && {
  return tables_of(with_something_read(std::exchange(state_->joined, {})),
                   [&ask](std::span<const Question> questions) {
                     std::map<std::uint32_t, std::vector<std::size_t>> by_part;
                     for (std::size_t at = 0; at < questions.size(); ++at)
                       by_part[questions[at].part].push_back(at);
                     std::vector<std::pair<std::uint32_t, std::string>> asked;
                     for (const auto& [part, positions] : by_part) {
                       std::vector<Question> own;
                       // The process that answers opens only this part, so its position there is 0.
                       for (const std::size_t at : positions)
                         own.emplace_back(questions[at]).part = 0;
                       asked.emplace_back(part, trace::pack(own));
                     }
                     const std::vector<std::optional<std::string>> answers = ask(asked);
                     std::vector<Profile> profiles(questions.size());
                     for (std::size_t at = 0; at < asked.size(); ++at) {
                       const std::optional<std::string>& answer = answers.at(at);
                       if (!answer) continue;
                       auto own = trace::unpack<std::vector<Profile>>(*answer);
                       const std::vector<std::size_t>& positions = by_part[asked[at].first];
                       for (std::size_t one = 0; one < positions.size(); ++one) {
                         profiles[positions[one]] = std::move(own.at(one));
                       }
                     }
                     return profiles;
                   });
}

}  // namespace tracewick::analysis
