#include "analysis/report.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/call_times.hpp"
#include "analysis/compile/summary.hpp"
#include "analysis/culprits.hpp"
#include "analysis/gpu/summary.hpp"
#include "analysis/host_sweep.hpp"
#include "analysis/overview.hpp"
#include "analysis/peak_memory.hpp"
#include "analysis/ranks/summary.hpp"
#include "analysis/time_split.hpp"
#include "trace/each_process.hpp"
#include "trace/error.hpp"
#include "trace/fold.hpp"
#include "trace/packing.hpp"

namespace tracewick::analysis {
namespace {

namespace fs = std::filesystem;
using ranks::Profile;
using ranks::Question;

struct Unreadable {
  std::string file;
  std::string error;  ///< The cause and the fix.
};

/// All that is kept of a part once it is closed. It refers to nothing in the part.
struct Summary {
  Overview overview;
  CallTimes calls;
  TimeSplit split;
  Culprits culprits;
  compile::Summary compiling;
  gpu::Summary gpu;
  PeakMemory memory;
  OmissionTables omissions;
  ranks::Summary ranks;
  std::vector<Unreadable> unreadable;

  void merge(Summary&& other) {
    overview.merge(std::move(other.overview));
    calls.merge(std::move(other.calls));
    split.merge(std::move(other.split));
    culprits.merge(std::move(other.culprits));
    compiling.merge(std::move(other.compiling));
    gpu.merge(std::move(other.gpu));
    omissions.merge(std::move(other.omissions));
    memory.merge(std::move(other.memory));
    ranks.merge(std::move(other.ranks));
    unreadable.insert(unreadable.end(), other.unreadable.begin(), other.unreadable.end());
  }
};

Summary summary_without(const fs::path& file, const std::string& error) {
  Summary summary;
  summary.unreadable.push_back({file.string(), trace::valid_utf8(error)});
  trace::Losses losses;
  losses.add("unreadable_files");
  summary.overview.add_losses(losses);
  summary.ranks.add_unreadable();
  return summary;
}

Summary summarize_part(const trace::Part& whole, unsigned threads) {
  Summary summary;
  trace::for_each_process(whole, [&](const trace::Part& part, const trace::Process& process) {
    HostSweep host;
    const bool has_gpu = std::ranges::any_of(process.tracks, [](const trace::Track& track) {
      return track.kind == trace::TrackKind::kStream;
    });
    trace::side_by_side(
        has_gpu ? threads : 1, [&] { summary.gpu.add(part, process, threads, summary.calls); },
        [&] { host = sweep_host(part, process); });
    summary.overview.add(part, process, host);
    summary.culprits.add(part, process, host);
    summary.calls.add(part, process, host);
    summary.split.add(process, host);
    summary.compiling.add(process);
    summary.omissions.add(process);
    summary.memory.add(part, process, host);
  });
  summary.ranks.add(whole);
  summary.overview.add_losses(whole.all_losses());
  return summary;
}

Summary summarize(const trace::PartSource& source, unsigned threads, trace::Progress& progress) {
  try {
    const std::unique_ptr<trace::Part> part = trace::open_part(source, threads, progress);
    if (!part->processes.empty() || part->losses.count("unreadable_files") == 0) {
      return summarize_part(*part, threads);
    }
    return summary_without(source.path,
                           "it has no header: its process had no room or was killed as it began, "
                           "or the file is damaged. Copy the trace again, or record a new one.");
  } catch (const trace::FileError& error) {
    const std::string message = error.what();
    const std::string file = trace::valid_utf8(source.path.string()) + ": ";
    return summary_without(source.path,
                           message.substr(message.starts_with(file) ? file.size() : 0));
  }
}

Table unreadable_table(const std::vector<Unreadable>& files, std::size_t parts) {
  if (parts != 0 && files.size() == parts) {
    const auto& [file, error] = files.front();
    const std::size_t fix = error.rfind(". ") + 2;
    const std::string others = parts > 1 ? "; no other file can be read either" : "";
    throw trace::FileError(file, error.substr(0, fix - 2) + others,
                           error.substr(fix, error.size() - fix - 1));
  }
  Table table{"unreadable", {"file", "error"}};
  for (const auto& [file, error] : files) {
    // Absolute, as they must be on other machines, so that the table is the same either way.
    table.add(trace::valid_utf8(fs::absolute(file).lexically_normal().string()), error);
  }
  return table;
}

Tables tables_of(Summary joined, const ranks::Ask& ask) {
  Tables tables;
  joined.overview.append_to(tables);
  tables.push_back(unreadable_table(joined.unreadable, joined.ranks.parts().size()));
  joined.split.append_to(tables);
  joined.compiling.append_to(tables);
  joined.calls.append_to(tables);
  joined.culprits.append_to(tables);
  joined.gpu.append_to(tables);
  joined.memory.append_to(tables);
  joined.omissions.append_to(tables);
  ranks::Summary across = std::move(joined.ranks);
  joined = {};  // The tables are copies, and the work across ranks needs the room.
  std::move(across).finish(tables, ask);
  return tables;
}

}  // namespace

Tables report(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  Summary joined =
      trace::fold_sources(trace, progress, [&](const trace::PartSource& source, unsigned threads) {
        return summarize(source, threads, progress);
      });
  return tables_of(std::move(joined), [&trace](std::span<const Question> questions) {
    return ranks::answer_all(trace, questions);
  });
}

std::string stage_layout() { return trace::layout_of<std::tuple<Summary, Question, Profile>>(); }

std::string packed_summary(const trace::PartSource& source) {
  trace::Progress unseen;
  return trace::pack(summarize(source, 1, unseen));
}

std::string packed_answers(const trace::PartSource& source, std::string_view questions) {
  return trace::pack(ranks::answer_all({source}, trace::unpack<std::vector<Question>>(questions)));
}

struct Joiner::State {
  Summary joined;
};

Joiner::Joiner() : state_(std::make_unique<State>()) {}
Joiner::~Joiner() = default;

std::vector<Joiner::Owner> Joiner::add(std::string_view summary) {
  state_->joined.merge(trace::unpack<Summary>(summary));
  std::vector<Owner> owners;
  for (const ranks::Participant& one : state_->joined.ranks.parts().back()) {
    owners.emplace_back(one.pid, one.rank);
  }
  return owners;
}

void Joiner::add_unreadable(const fs::path& file, const std::string& error) {
  state_->joined.merge(summary_without(file, error));
}

Tables Joiner::finish(const AskParts& ask) && {
  return tables_of(std::exchange(state_->joined, {}), [&ask](std::span<const Question> questions) {
    std::map<std::uint32_t, std::vector<std::size_t>> by_part;
    for (std::size_t at = 0; at < questions.size(); ++at) by_part[questions[at].part].push_back(at);
    std::vector<std::pair<std::uint32_t, std::string>> asked;
    for (const auto& [part, positions] : by_part) {
      std::vector<Question> own;
      // Whoever answers has this one part only.
      for (const std::size_t at : positions) own.emplace_back(questions[at]).part = 0;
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
