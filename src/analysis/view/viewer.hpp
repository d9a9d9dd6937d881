#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "analysis/view/call_tree.hpp"
#include "analysis/view/index.hpp"
#include "analysis/view/paths.hpp"
#include "trace/fold.hpp"
#include "trace/ranks/job.hpp"

namespace tracewick::analysis::view {

/// Builds the timeline and the flame graph from the parts that the report opens, so a trace is
/// parsed once and all three see the same moment of a live job. The hosts' clocks can therefore be
/// aligned only afterwards.
class Viewer {
 public:
  /// Finding the critical paths takes another scan of each process that has GPU work.
  explicit Viewer(bool finds_paths = true) : finds_paths_(finds_paths) {}

  /// The same trace, whose parts are indexed as they are opened. Call it once.
  trace::Trace watch(trace::Trace trace) {
    seen_ = std::vector<std::atomic<bool>>(trace.size());
    unindexed_ = trace.size();
    participants_.resize(trace.size());
    paths_.resize(trace.size());
    for (std::size_t position = 0; position < trace.size(); ++position) {
      trace[position].open = [this, position, source = trace[position]](unsigned threads,
                                                                        trace::Progress& progress) {
        std::unique_ptr<trace::Part> part =
            trace::open_part(source, threads, progress, {position, seen_.size()});
        if (!seen_[position].exchange(true)) add(position, *part);
        return part;
      };
    }
    return trace;
  }

  /// Call this after the report, which may have skipped a part that it could not read.
  void finish() {
    std::call_once(finishing_, [this] {
      const trace::ranks::Job job(std::move(participants_));
      std::vector<std::vector<trace::ranks::Correction>> corrections(seen_.size());
      for (std::size_t at = 0; at < corrections.size(); ++at) corrections[at] = job.corrections(at);
      index_.finish(corrections, job);
      indexed_ = true;
      indexed_.notify_all();
    });
  }

  /// The index is ready long before the report. Any thread may wait, and then use `index`.
  void wait_until_indexed() const { indexed_.wait(false); }
  [[nodiscard]] const Index& index() const { return index_; }
  /// After the report.
  [[nodiscard]] const CallTree& calls() const { return calls_; }
  /// After the report. Its times are as recorded.
  [[nodiscard]] const std::vector<PathPiece>& critical_path(const Group& group) const {
    return paths_[group.part][group.position];
  }

 private:
  void add(std::size_t position, trace::Part& part) {
    participants_[position] = trace::ranks::participants_of(part);
    const std::vector<trace::NameId> ids = index_.add(position, part);
    if (--unindexed_ == 0) finish();
    calls_.add(part, ids);
    for (trace::Process& process : part.processes)
      paths_[position].push_back(finds_paths_ ? critical_path_of(part, process)
                                              : std::vector<PathPiece>());
  }

  bool finds_paths_;
  Index index_;
  CallTree calls_;
  std::vector<std::vector<std::vector<PathPiece>>> paths_;  ///< By part and process.
  std::vector<std::atomic<bool>> seen_;
  std::vector<std::vector<trace::ranks::Participant>> participants_;
  std::atomic<std::size_t> unindexed_ = 0;
  std::once_flag finishing_;
  std::atomic<bool> indexed_ = false;
};

}  // namespace tracewick::analysis::view
