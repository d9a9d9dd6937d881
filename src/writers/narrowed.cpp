#include "writers/narrowed.hpp"

#include <map>
#include <unordered_map>
#include <utility>

#include "trace/fold.hpp"
#include "trace/ranks/aligned.hpp"

namespace tracewick::writers {
namespace {

/// What is kept of a part's processes, by their position in it.
using Windows = std::map<std::size_t, trace::Interval>;

class NarrowedPart final : public trace::Part {
 public:
  NarrowedPart(std::unique_ptr<Part> whole, const Windows& windows,
               const std::filesystem::path& output)
      : whole_(std::move(whole)) {
    losses = whole_->losses;
    has_ids = true;
    for (trace::NameId id = 0; id < whole_->names.size(); ++id) names.intern(whole_->names[id]);
    for (trace::DetailId id = 0; id < whole_->details.size(); ++id) {
      details.intern(whole_->details[id]);
    }
    // Narrow the processes again, since a live job's file may have gained tracks since the survey.
    std::vector<Excerpt> excerpts;
    for (const auto& [position, window] : windows) {
      excerpts.push_back({.process = whole_->processes.at(position), .window = window});
    }
    apply({}, excerpts, output);
    for (Excerpt& excerpt : excerpts) {
      for (const trace::Track& track : excerpt.process.tracks) by_track_[track.id] = excerpt.window;
      // Its times are corrected already, from the collectives of the whole trace.
      excerpt.process.clock = "aligned";
      processes.push_back(std::move(excerpt.process));
    }
  }

  void scan(const trace::Track& track, const trace::BatchSink& sink) const override {
    trace::Batcher batcher(sink);
    const Excerpt excerpt{.window = by_track_.at(track.id)};
    excerpt.for_each_slice(*whole_, track, [&](const trace::Slice& slice) { batcher.add(slice); });
    batcher.flush();
  }

  [[nodiscard]] trace::Losses all_losses() const override { return whole_->all_losses(); }

 private:
  std::unique_ptr<Part> whole_;
  std::unordered_map<std::uint32_t, trace::Interval> by_track_;
};

/// Returns the windows to keep of each part, or nothing for a part that is cut away.
std::vector<std::optional<Windows>> survey(const trace::Trace& trace, const Cut& cut,
                                           const std::filesystem::path& output,
                                           trace::Progress& progress) {
  for (const trace::PartSource& source : trace) progress.expect(source.bytes);
  std::vector<std::vector<trace::Process>> processes(trace.size());
  trace::parallel_for(trace.size(), trace::available_threads(), [&](std::size_t index) {
    processes[index] =
        trace::open_part(trace[index], trace::threads_per_part(trace), progress)->processes;
    for (trace::Process& process : processes[index]) process.communication = {};
  });

  std::vector<std::optional<Windows>> kept(trace.size());
  std::vector<std::pair<std::size_t, std::size_t>> places;
  std::vector<Excerpt> excerpts;
  for (std::size_t index = 0; index < trace.size(); ++index) {
    // A file without any process stays: its losses say why it has none.
    if (processes[index].empty()) kept[index].emplace();
    for (std::size_t position = 0; position < processes[index].size(); ++position) {
      excerpts.push_back({.part = places.size(), .process = std::move(processes[index][position])});
      places.emplace_back(index, position);
    }
  }
  apply(cut, excerpts, output);
  for (const Excerpt& excerpt : excerpts) {
    const auto [index, position] = places[excerpt.part];
    std::optional<Windows>& windows = kept[index];
    (windows ? *windows : windows.emplace())[position] = excerpt.window;
  }
  return kept;
}

}  // namespace

trace::Trace narrowed(const trace::Trace& whole, const Cut& cut,
                      const std::filesystem::path& output, trace::Progress& progress) {
  if (!cut.limits_time() && cut.ranks.empty()) return whole;
  const trace::Trace trace = trace::ranks::aligned(whole, progress);
  const std::vector<std::optional<Windows>> kept = survey(trace, cut, output, progress);
  trace::Trace result;
  for (std::size_t index = 0; index < trace.size(); ++index) {
    const std::optional<Windows>& windows = kept[index];
    if (!windows) continue;
    result.emplace_back(trace[index]).open = [source = trace[index], windows = *windows, output,
                                              number = trace::PartNumber{index, trace.size()}](
                                                 unsigned threads, trace::Progress& opening) {
      return std::make_unique<NarrowedPart>(trace::open_part(source, threads, opening, number),
                                            windows, output);
    };
  }
  return result;
}

}  // namespace tracewick::writers
