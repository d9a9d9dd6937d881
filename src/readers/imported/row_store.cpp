#include "readers/imported/row_store.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

namespace tracewick::readers::imported {
namespace {

constexpr std::size_t kBufferRows = 1024;
constexpr std::size_t kFewestRunsToJoin = 4;

std::atomic<std::size_t> bytes_held_by_all = 0;

struct Before {
  bool by_start_only;
  bool operator()(const Row& left, const Row& right) const {
    return left.start != right.start ? left.start < right.start
                                     : !by_start_only && left.end > right.end;
  }
};

/// A stable merge sort. It is quick here, since profilers write a few sorted sequences in a row.
void sort_rows(std::span<Row> rows, Before before, std::vector<Row>& scratch) {
  constexpr std::size_t kMostRowsForInsertionSort = 16;
  if (rows.size() <= kMostRowsForInsertionSort) {
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      const Row moving = *row;
      auto place = row;
      for (; place != rows.begin() && before(moving, place[-1]); --place) *place = place[-1];
      *place = moving;
    }
    return;
  }
  const std::size_t half = rows.size() / 2;
  sort_rows(rows.first(half), before, scratch);
  sort_rows(rows.subspan(half), before, scratch);
  const auto middle = rows.begin() + static_cast<std::ptrdiff_t>(half);
  if (!before(*middle, middle[-1])) return;
  auto into = std::upper_bound(rows.begin(), middle, *middle, before);
  scratch.assign(into, middle);
  auto right = middle;
  for (const Row& left : scratch) {
    while (right != rows.end() && before(*right, left)) *into++ = *right++;
    *into++ = left;
  }
}

template <typename Item, typename Later>
std::size_t earlier_child(const std::vector<Item>& heap, std::size_t parent, const Later& later) {
  const std::size_t left = (2 * parent) + 1;
  return left + 1 < heap.size() && later(heap[left], heap[left + 1]) ? left + 1 : left;
}

/// Mends a heap whose top has changed, in half the time of a pop and a push.
template <typename Item, typename Later>
void sink_top(std::vector<Item>& heap, const Later& later) {
  for (std::size_t at = 0; (2 * at) + 1 < heap.size();) {
    const std::size_t child = earlier_child(heap, at, later);
    if (!later(heap[at], heap[child])) return;
    std::swap(heap[std::exchange(at, child)], heap[child]);
  }
}

/// Counts the leading rows that pass. The first row must pass. Usually either few or all do.
template <typename Passes>
std::size_t count_leading(std::span<const Row> rows, Passes passes) {
  if (passes(rows.back())) return rows.size();
  std::size_t count = 1;
  while (count < rows.size() && passes(rows[count])) ++count;
  return count;
}

}  // namespace

/// Reads one run. It holds a buffer only from the run's first row until its last.
class RowStore::RunReader {
 public:
  RunReader(const Run& run, const trace::ScratchFile* file)
      : run_(&run), file_(file), rest_(run.rows) {}

  [[nodiscard]] const Row& front() const { return rest_.empty() ? run_->first : rest_.front(); }

  [[nodiscard]] const Run& run() const { return *run_; }

  /// Some of the next rows; none at the end.
  std::span<const Row> rows() { return rest_.empty() ? read_more() : rest_; }

  void advance(std::size_t count) {
    rest_ = rest_.subspan(count);
    taken_ += count;
  }

 private:
  std::span<const Row> read_more() {
    buffer_.resize(std::min(kBufferRows, run_->size - taken_));
    if (buffer_.empty()) {
      buffer_.shrink_to_fit();
    } else {
      file_->read(std::as_writable_bytes(std::span(buffer_)),
                  run_->file_offset + (taken_ * sizeof(Row)));
    }
    return rest_ = buffer_;
  }

  const Run* run_;
  const trace::ScratchFile* file_;
  std::span<const Row> rest_;
  std::vector<Row> buffer_;
  std::size_t taken_ = 0;
};

RowStore::~RowStore() { bytes_held_by_all -= held_bytes_; }

RawTrackId RowStore::add_raw_track(RowOrder order) {
  raw_tracks_.push_back({order});
  return static_cast<RawTrackId>(raw_tracks_.size() - 1);
}

void RowStore::seal() {
  for (SortedRuns& raw_track : raw_tracks_) seal(raw_track);
}

void RowStore::seal(SortedRuns& raw_track) {
  if (raw_track.unsorted.empty()) return;
  std::vector<Row> rows = std::exchange(raw_track.unsorted, {});
  unsorted_rows_ -= rows.size();
  const Before before{raw_track.order == RowOrder::kStartOnly};
  std::vector<Row> scratch;
  sort_rows(rows, before, scratch);
  if (raw_track.order == RowOrder::kChildrenFirst) {
    for (auto first = rows.begin(); first != rows.end();) {
      const auto last =
          std::find_if(first, rows.end(), [&](const Row& row) { return before(*first, row); });
      std::reverse(std::exchange(first, last), last);
    }
  }
  if (rows.size() == kRunRows) raw_track.unsorted.reserve(kRunRows);
  raw_track.runs.push_back(make_run(std::move(rows)));
}

RowStore::Run RowStore::make_run(std::vector<Row> rows) {
  Run run{.first = rows.front(), .size = rows.size()};
  const std::size_t bytes = rows.capacity() * sizeof(Row);
  if (bytes_held_by_all + bytes > memory_bytes_) {
    run.file_offset = spill(rows);
    return run;
  }
  bytes_held_by_all += bytes;
  held_bytes_ += bytes;
  run.rows = std::move(rows);
  return run;
}

void RowStore::join(std::span<const RawTrackId> raw_tracks) {
  std::size_t count = 0;
  for (const RawTrackId id : raw_tracks) count += raw_tracks_[id].runs.size();
  if (count < kFewestRunsToJoin) return;
  std::vector<Run> joined;
  std::vector<Row> rows;
  // The buffers of runs that have been read, which new runs reuse.
  std::vector<std::vector<Row>> spare;
  const auto add_rows = [&](std::span<const Row> sorted) {
    if (!rows.empty() && rows.size() + sorted.size() > kRunRows)
      joined.push_back(make_run(std::exchange(rows, {})));
    if (rows.capacity() == 0 && !spare.empty()) {
      rows = std::move(spare.back());
      spare.pop_back();
      rows.clear();
    }
    rows.reserve(kRunRows);
    rows.insert(rows.end(), sorted.begin(), sorted.end());
  };
  merge(raw_tracks, add_rows, [&](const Run& read) {
    const std::size_t bytes = read.rows.capacity() * sizeof(Row);
    bytes_held_by_all -= bytes;
    held_bytes_ -= bytes;
    if (bytes != 0) spare.push_back(std::move(read.rows));
  });
  if (!rows.empty()) joined.push_back(make_run(std::move(rows)));
  for (const RawTrackId id : raw_tracks) raw_tracks_[id].runs.clear();
  SortedRuns& first = raw_tracks_[raw_tracks.front()];
  first.runs = std::move(joined);
  if (first.order == RowOrder::kChildrenFirst) first.order = RowOrder::kParentsFirst;
}

std::uint64_t RowStore::spill(std::span<const Row> rows) {
  if (!file_) file_ = std::make_unique<trace::ScratchFile>("sort a large trace here");
  file_->write(std::as_bytes(rows), file_bytes_);
  return std::exchange(file_bytes_, file_bytes_ + rows.size_bytes());
}

void RowStore::scan(std::span<const RawTrackId> raw_tracks, const Sink& sink) const {
  merge(raw_tracks, sink, [](const Run& /*read*/) {});
}

std::vector<RowStore::RunReader> RowStore::readers_of(
    std::span<const RawTrackId> raw_tracks) const {
  std::vector<RunReader> readers;
  for (const RawTrackId id : raw_tracks) {
    const std::ptrdiff_t first = std::ssize(readers);
    for (const Run& run : raw_tracks_[id].runs) readers.emplace_back(run, file_.get());
    if (raw_tracks_[id].order == RowOrder::kChildrenFirst) {
      std::reverse(readers.begin() + first, readers.end());
    }
  }
  return readers;
}

void RowStore::merge(std::span<const RawTrackId> raw_tracks, const Sink& sink,
                     const std::function<void(const Run&)>& finished) const {
  if (raw_tracks.empty()) return;
  std::vector<RunReader> readers = readers_of(raw_tracks);
  const Before before{raw_tracks_[raw_tracks.front()].order == RowOrder::kStartOnly};
  const auto precedes = [before](const Row& row, const RunReader* own, const RunReader* other) {
    return own < other ? !before(other->front(), row) : before(row, other->front());
  };
  const auto later = [&](const RunReader* left, const RunReader* right) {
    return precedes(right->front(), right, left);
  };
  // Few runs overlap in time. A run joins the heap only when the run before it starts, so the cost
  // of a row does not grow with the file.
  std::vector<RunReader*> waiting;
  waiting.reserve(readers.size());
  for (RunReader& reader : readers) waiting.push_back(&reader);
  std::ranges::sort(waiting, later);
  std::vector<RunReader*> heap;
  const RunReader* newest = nullptr;
  const auto admit = [&] {
    if (waiting.empty()) return;
    newest = heap.emplace_back(waiting.back());
    waiting.pop_back();
    std::ranges::push_heap(heap, later);
  };
  admit();
  // Overlapping runs alternate every few rows, so their rows are batched for the sink.
  std::vector<Row> merged;
  while (!heap.empty()) {
    if (heap.front() == newest) admit();
    RunReader* const reader = heap.front();
    std::span<const Row> rows = reader->rows();
    rows = rows.first(std::min(rows.size(), kBufferRows));
    const RunReader* const rival = heap.size() > 1 ? heap[earlier_child(heap, 0, later)] : nullptr;
    const std::size_t count = count_leading(
        rows, [&](const Row& row) { return rival == nullptr || precedes(row, reader, rival); });
    const bool is_whole = count == rows.size();
    if (!is_whole) merged.insert(merged.end(), rows.begin(), rows.first(count).end());
    if (merged.size() >= (is_whole ? 1 : kBufferRows)) {
      sink(merged);
      merged.clear();
    }
    if (is_whole) sink(rows);
    reader->advance(count);
    if (reader->rows().empty()) {
      finished(reader->run());
      heap.front() = heap.back();
      heap.pop_back();
    }
    sink_top(heap, later);
  }
  if (!merged.empty()) sink(merged);
}

}  // namespace tracewick::readers::imported
