// Folded stacks for flame graphs: `process;outer;inner 1234`, with self time in nanoseconds.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "trace/stack_sweep.hpp"
#include "trace/text.hpp"
#include "writers/formats.hpp"
#include "writers/timeline.hpp"

namespace tracewick::writers {
namespace {

using trace::Nanos;
using Id = std::uint32_t;

/// The format has no header or comments, so a stack without time marks the file as ours.
constexpr std::string_view kFirstLine = "tracewick;self time in nanoseconds 0\n";

/// Each line repeats its callers, so the deep stacks of `import torch` alone would take 600 MiB.
constexpr std::size_t kMostFoldedBytes = std::size_t{16} << 20U;
/// A frame with more than 1/10,000 of the total time is never merged away.
constexpr Nanos kNarrowestFrame = 10'000;
constexpr std::string_view kSmallerCalls = "(smaller calls)";

/// The format has no escapes, and gives `;` and line ends a meaning.
std::string frame_text(std::string text) {
  std::ranges::replace(text, ';', ',');
  if (text.empty()) return "(unnamed)";
  return trace::replace_controls(text, [](char32_t) { return std::string(" "); });
}

/// Every distinct stack once, as a tree.
class Stacks {
 public:
  static constexpr Id kRoot = 0;

  Id label(std::string text) {
    const auto [entry, added] = label_ids_.try_emplace(frame_text(std::move(text)), labels_.size());
    if (added) labels_.push_back(&entry->first);
    return entry->second;
  }

  Id child(Id parent, Id label) {
    const auto [entry, added] =
        children_.try_emplace((std::uint64_t{parent} << 32U) | label, nodes_.size());
    if (added) nodes_.push_back({parent, label});
    return entry->second;
  }

  struct Frame {
    Nanos end;
    Id node;
  };
  void spent(std::span<Frame> stack, trace::Interval time) {
    add_time(stack.back().node, time.length());
  }
  void add_time(Id node, Nanos time) { nodes_[node].self += time; }

  /// Until the text fits, the stacks with the least time become one frame under their caller.
  void merge_lightest() {
    std::vector<Nanos> totals(nodes_.size());
    for (Id id = nodes_.size() - 1; id != kRoot; --id) {
      totals[id] += nodes_[id].self;
      totals[nodes_[id].parent] += totals[id];
    }
    const Nanos most_merged = heaviest_that_does_not_fit(totals);
    if (most_merged == 0) return;
    const Id smaller = label(std::string(kSmallerCalls));
    for (Id id = 1; id < totals.size(); ++id) {
      if (totals[id] > most_merged) continue;
      nodes_[id].self = 0;
      if (const Id parent = nodes_[id].parent; parent == kRoot || totals[parent] > most_merged)
        add_time(child(parent, smaller), totals[id]);
    }
  }

  void write(BlockStream& stream) const {
    std::string& out = stream.buffer();
    out += kFirstLine;
    std::vector<Id> path;
    for (Id id = 0; id < nodes_.size(); ++id) {
      if (nodes_[id].self == 0) continue;
      for (Id at = id; at != kRoot; at = nodes_[at].parent) path.push_back(nodes_[at].label);
      for (; !path.empty(); path.pop_back()) {
        out += *labels_[path.back()];
        out += path.size() > 1 ? ';' : ' ';
      }
      out += fmt::format("{}\n", nodes_[id].self);
      stream.end_record();
    }
  }

 private:
  struct Node {
    Id parent = kRoot;
    Id label = 0;
    Nanos self = 0;
  };

  /// The total time up to which stacks must be merged for the text to fit, or 0 if it all fits.
  [[nodiscard]] Nanos heaviest_that_does_not_fit(std::span<const Nanos> totals) const {
    std::vector<std::size_t> line_bytes(nodes_.size());
    std::vector<Id> by_time;
    for (Id id = 1; id < nodes_.size(); ++id) {
      line_bytes[id] = line_bytes[nodes_[id].parent] + labels_[nodes_[id].label]->size() + 1;
      by_time.push_back(id);
    }
    std::ranges::sort(by_time, std::greater{}, [&](Id id) { return totals[id]; });
    std::size_t bytes = 0;
    for (const Id id : by_time) {
      bytes += line_bytes[id];
      if (bytes > kMostFoldedBytes) return std::min(totals[id], totals[kRoot] / kNarrowestFrame);
    }
    return 0;
  }

  std::unordered_map<std::string, Id> label_ids_;
  std::vector<const std::string*> labels_;
  std::unordered_map<std::uint64_t, Id> children_;
  std::vector<Node> nodes_{Node{}};
};

/// As in the report, annotations take no time from the calls around them.
bool takes_time(trace::TrackKind kind, trace::Category category) {
  if (kind == trace::TrackKind::kStream) return is_device_work(category);
  return category != trace::Category::kAnnotation && category != trace::Category::kCounter;
}

void fold_process(Selection& selection, const trace::Part& part, const Excerpt& excerpt,
                  std::span<const Id> labels, Stacks& stacks) {
  const Id process =
      stacks.child(Stacks::kRoot, stacks.label(title_of(excerpt.process, excerpt.process.pid)));
  for (const trace::Track& track : excerpt.process.tracks) {
    if (track.kind == trace::TrackKind::kLoose) continue;
    const bool nests = track.kind == trace::TrackKind::kThread;
    const Id root =
        nests ? process : stacks.child(process, stacks.label(fmt::format("GPU {}", track.device)));
    trace::StackSweep<Stacks::Frame, Stacks> sweep(stacks);
    excerpt.for_each_slice(part, track, [&](const trace::Slice& slice) {
      selection.count_slice();
      if (slice.start == slice.end || !takes_time(track.kind, part.names.category(slice.name))) {
        return;
      }
      sweep.advance_to(slice.start);
      const Id parent = nests && !sweep.stack().empty() ? sweep.stack().back().node : root;
      sweep.push({slice.end, stacks.child(parent, labels[slice.name])});
    });
    sweep.finish();
  }
  // Overwritten events have only totals by name, and no stacks.
  const Id overwritten = stacks.child(process, stacks.label("(overwritten events)"));
  for (const trace::EarlierTotals& earlier : excerpt.process.omissions.earlier) {
    if (takes_time(trace::TrackKind::kThread, part.names.category(earlier.name)))
      stacks.add_time(stacks.child(overwritten, labels[earlier.name]), earlier.self);
  }
  const Id on_gpu = stacks.child(overwritten, stacks.label("GPU"));
  for (const trace::EarlierWork& earlier : excerpt.process.omissions.earlier_work)
    stacks.add_time(stacks.child(on_gpu, labels[earlier.name]), earlier.total);
}

}  // namespace

void write_folded(Selection& selection, BlockStream& stream) {
  Stacks stacks;
  selection.for_each_part([&](const trace::Part& part, std::span<const Excerpt> excerpts) {
    std::vector<Id> labels;
    for (trace::NameId id = 0; id < part.names.size(); ++id) {
      const trace::Name& name = part.names[id];
      labels.push_back(stacks.label(
          name.file.empty() ? name.text
                            : fmt::format("{} ({}:{})", name.text, name.file, name.line)));
    }
    for (const Excerpt& excerpt : excerpts) fold_process(selection, part, excerpt, labels, stacks);
  });
  stacks.merge_lightest();
  stacks.write(stream);
}

}  // namespace tracewick::writers
