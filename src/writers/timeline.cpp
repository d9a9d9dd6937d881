#include "writers/timeline.hpp"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "writers/collective_rows.hpp"
#include "writers/lanes.hpp"

namespace tracewick::writers {
namespace {

using trace::Category;
using trace::Slice;
using trace::Track;
using trace::TrackKind;

std::string name_of(const Track& track) {
  if (!track.name.empty()) return track.name;
  if (track.kind == TrackKind::kLoose) return "async";
  return fmt::format("{} {}", track.kind == TrackKind::kStream ? "stream" : "thread", track.tid);
}

/// Markers span a stream's work. In the stream's own lane they would push all of that work out.
bool is_marker(Category category) {
  return category == Category::kDeviceAnnotation || category == Category::kDeviceSync;
}

std::vector<std::uint64_t> links_of_work(const trace::Part& part, const Excerpt& excerpt) {
  std::vector<std::uint64_t> links;
  for (const Track& track : excerpt.process.tracks) {
    if (track.kind != TrackKind::kStream) continue;
    excerpt.for_each_slice(part, track, [&](const Slice& slice) {
      if (slice.link != 0 && is_device_work(part.names.category(slice.name))) {
        links.push_back(slice.link);
      }
    });
  }
  return links;
}

class ProcessDrawing {
 public:
  ProcessDrawing(Selection& selection, const trace::Part& part, const Excerpt& excerpt,
                 Addresses& addresses, Flows& flows, Timeline& timeline)
      : selection_(selection),
        part_(part),
        excerpt_(excerpt),
        addresses_(addresses),
        flows_(flows),
        timeline_(timeline) {}

  void run(const OwnRow& collectives) {
    timeline_.begin_process(excerpt_.process, addresses_.pid);
    for (const OwnRow& row : own_rows(excerpt_)) draw_row(row);
    draw_row(collectives);
    const std::vector<Track>& tracks = excerpt_.process.tracks;
    for (const bool streams : {false, true}) {
      for (std::size_t at = 0; at < tracks.size(); ++at) {
        if ((tracks[at].kind == TrackKind::kStream) != streams) continue;
        draw_track(tracks[at], addresses_.tracks[at]);
      }
    }
  }

 private:
  void draw_row(const OwnRow& row) {
    const auto as_slice = [](const Span& span) { return Slice{span.time.start, span.time.end}; };
    ThreadLanes nesting;
    for (const Span& span : row.spans) nesting.foresee(as_slice(span), Category::kAnnotation);
    lanes_.clear();
    for (const Span& span : row.spans) {
      // A compiler's log has nothing else to show.
      if (excerpt_.process.tracks.empty()) selection_.count_slice();
      const std::size_t number = nesting.place(as_slice(span));
      while (lanes_.size() <= number) {
        const std::int64_t tid = addresses_.tids[addresses_.pid].take_spare();
        Lane lane{nullptr, lanes_.size(), {addresses_.pid, tid}, tid, row.name};
        if (lane.number != 0) lane.name += fmt::format(" (lane {})", lane.number + 1);
        timeline_.add_lane(lanes_.emplace_back(std::move(lane)));
      }
      timeline_.add_span(lanes_[number], span);
    }
    timeline_.end_track();
  }

  void draw_track(const Track& track, Address home) {
    const bool is_thread = track.kind == TrackKind::kThread;
    ThreadLanes thread_lanes;
    FlatLanes flat_lanes;
    FlatLanes marker_lanes;
    // These map the rows of ordinary slices and of markers to lanes, since both grow as needed.
    std::vector<std::size_t> numbers;
    std::vector<std::size_t> marker_numbers;
    if (is_thread) {
      excerpt_.for_each_slice(part_, track, [&](const Slice& slice) {
        if (takes_room(slice)) thread_lanes.foresee(slice, part_.names.category(slice.name));
      });
    }
    lanes_.clear();
    excerpt_.for_each_slice(part_, track, [&](const Slice& slice) {
      selection_.count_slice();
      if (lanes_.empty()) numbers.push_back(add_lane(track, home, "", 0));
      const Category category = part_.names.category(slice.name);
      std::size_t number = 0;
      if (!is_thread && is_marker(category)) {
        const std::size_t row = marker_lanes.place(slice);
        if (row == marker_numbers.size())
          marker_numbers.push_back(add_lane(track, home, "annotations", row));
        number = marker_numbers[row];
      } else if (takes_room(slice)) {
        const std::size_t row = is_thread ? thread_lanes.place(slice) : flat_lanes.place(slice);
        if (row == numbers.size()) numbers.push_back(add_lane(track, home, "lane", row));
        number = numbers[row];
      }
      if (category == Category::kCounter) {
        timeline_.add_sample(lanes_[number], slice);
      } else {
        timeline_.add_slice(lanes_[number], slice, arrows_of(track, slice));
      }
    });
    timeline_.end_track();
  }

  [[nodiscard]] bool takes_room(const Slice& slice) const {
    return !slice.has(trace::flag::kInstant) &&
           part_.names.category(slice.name) != Category::kCounter;
  }

  std::size_t add_lane(const Track& track, Address home, std::string_view purpose,
                       std::size_t row) {
    Lane lane{&track, lanes_.size(), home, home.tid, name_of(track)};
    if (lane.number != 0) {
      lane.address.tid = addresses_.tids[home.pid].take_spare();
      lane.name +=
          row == 0 ? fmt::format(" ({})", purpose) : fmt::format(" ({} {})", purpose, row + 1);
    }
    timeline_.add_lane(lanes_.emplace_back(std::move(lane)));
    return lanes_.size() - 1;
  }

  Arrows arrows_of(const Track& track, const Slice& slice) {
    if (slice.link == 0) return {};
    if (track.kind != TrackKind::kStream) return flows_.from_launch(slice.link);
    return is_device_work(part_.names.category(slice.name)) ? flows_.to_work(slice.link) : Arrows{};
  }

  Selection& selection_;
  const trace::Part& part_;
  const Excerpt& excerpt_;
  Addresses& addresses_;
  Flows& flows_;
  Timeline& timeline_;
  std::vector<Lane> lanes_;
};

}  // namespace

void draw(Selection& selection, std::span<Addresses> addresses, Timeline& timeline) {
  std::uint64_t next_arrow = 1;
  const CollectiveRows collectives(selection.job(), selection.excerpts());
  auto next_addresses = addresses.begin();
  selection.for_each_part([&](const trace::Part& part, std::span<const Excerpt> excerpts) {
    timeline.begin_part(part);
    for (const Excerpt& excerpt : excerpts) {
      Flows flows(links_of_work(part, excerpt), next_arrow);
      ProcessDrawing(selection, part, excerpt, *next_addresses++, flows, timeline)
          .run(collectives.row_for(excerpt));
      next_arrow = flows.next_free_id();
    }
  });
}

std::string title_of(const trace::Process& process, std::int64_t shown_pid) {
  std::string title = process.name.empty() ? "process" : process.name;
  if (process.rank) {
    const std::string rank = fmt::format("rank {}", *process.rank);
    if (title.find(rank) == std::string::npos) title = rank + ": " + title;
  }
  if (shown_pid != process.pid) {
    title +=
        fmt::format(" (pid {}{}{})", process.pid, process.host.empty() ? "" : " on ", process.host);
  }
  return title;
}

}  // namespace tracewick::writers
