#include "writers/arrow/slice_rows.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "trace/stack_sweep.hpp"
#include "writers/flows.hpp"
#include "writers/json_text.hpp"

namespace tracewick::writers::arrow {
namespace {

using trace::Category;
using trace::Nanos;
using trace::Number;
using trace::Slice;
using trace::TrackKind;
using Text = std::optional<std::string_view>;

struct Row {
  Slice slice;
  std::int64_t id = 0;
  Number parent;
  Number depth;
  Number self;
  Number step;
  Number launch_id;
};

constexpr std::size_t kRunRows = 4096;

/// Gives a thread's slices their parent, depth and the report's self time, one run of rows at a
/// time. A call that outlasts its run gains more self time after the run is written, so a first
/// pass records that remainder. Only a few calls in each run need this, however long the thread is.
class Nesting {
 public:
  /// What the first pass learns.
  struct Foresight {
    std::unordered_map<std::int64_t, Nanos> later_self;  ///< By id.
    std::vector<Slice> last_of_run;
  };
  struct Frame {
    Nanos end;
    std::int64_t id;
    std::int64_t depth;
  };

  Nesting(const trace::Part& part, std::int64_t first_id) : part_(part), run_start_(first_id) {}

  /// Calls `take(rows, stack)` for each run, with the calls that go on after it.
  template <typename Take>
  void sweep(const trace::Track& track, const Take& take) {
    part_.for_each_slice(track, [&](const Slice& slice) {
      const Category category = part_.names.category(slice.name);
      if (category == Category::kCounter) return;
      sweep_.advance_to(slice.start);
      if (run_.size() == kRunRows) {
        take(std::span(run_), sweep_.stack());
        run_start_ += std::ssize(run_);
        run_.clear();
      }
      add(slice, category != Category::kAnnotation && !slice.has(trace::flag::kInstant));
    });
    sweep_.finish();
    if (!run_.empty()) take(std::span(run_), sweep_.stack());
  }

  Foresight foresee(const trace::Track& track) && {
    sweep(track, [this](std::span<Row> rows, std::span<const Frame>) {
      seen_.last_of_run.push_back(rows.back().slice);
    });
    return std::move(seen_);
  }

  void spent(std::span<Frame> stack, trace::Interval time) {
    const std::int64_t id = stack.back().id;
    if (id < run_start_) {
      seen_.later_self[id] += time.length();
    } else if (Number& self = run_[id - run_start_].self) {
      *self += time.length();
    }
  }

 private:
  void add(const Slice& slice, bool takes_time) {
    Row& row = run_.emplace_back();
    row.slice = slice;
    row.id = run_start_ + std::ssize(run_) - 1;
    const std::span<const Frame> stack = sweep_.stack();
    const std::int64_t depth = stack.empty() ? 0 : stack.back().depth + 1;
    row.depth = depth;
    if (!stack.empty()) row.parent = stack.back().id;
    if (takes_time) {
      row.self = 0;
      sweep_.push({slice.end, row.id, depth});
    }
  }

  const trace::Part& part_;
  std::int64_t run_start_;
  std::vector<Row> run_;
  Foresight seen_;
  trace::StackSweep<Frame, Nesting> sweep_{*this};
};

std::string json_object(const trace::Arguments& arguments) {
  std::string text;
  for (const trace::Argument& argument : arguments) {
    text.append(text.empty() ? "{" : ",").append(json_string(argument.key)).append(":");
    text += json_value(argument);
  }
  return text + '}';
}

class SliceRows {
 public:
  SliceRows(const trace::Part& part, std::int64_t& next_id, BatchWriter& rows)
      : part_(part), next_id_(next_id), rows_(rows), arguments_(part.details.size()) {}

  /// Calls `column(name, getter)` for each column of the table.
  static void list_columns(SliceRows* self, const trace::Process& process,
                           const trace::Track& track, const auto& column) {
    const auto always = [](auto value) { return [value](const Row&) { return value; }; };
    const auto on_stream = [&](std::int64_t value) {
      return always(track.kind == TrackKind::kStream ? Number(value) : std::nullopt);
    };
    const auto of_name = [self](auto member) {
      return [self, member](const Row& row) -> decltype(auto) {
        return std::invoke(member, self->part_.names[row.slice.name]);
      };
    };
    const auto has = [](std::uint8_t flag) {
      return [flag](const Row& row) { return row.slice.has(flag); };
    };
    column("id", &Row::id);
    column("process", always(static_cast<std::int64_t>(process.id)));
    column("pid", always(process.pid));
    column("rank", always(process.rank));
    column("tid", always(track.tid));
    column("category", of_name(&trace::Name::category_label));
    column("name", of_name(&trace::Name::text));
    column("start_ns", [](const Row& row) { return row.slice.start; });
    column("duration_ns", [](const Row& row) { return row.slice.interval().length(); });
    column("self_ns", &Row::self);
    column("step", &Row::step);
    column("depth", &Row::depth);
    column("parent_id", &Row::parent);
    column("file", of_name(&trace::Name::file));
    column("line", of_name(&trace::Name::line));
    column("track", always(std::string_view(track.name)));
    column("device", on_stream(track.device));
    column("stream", on_stream(track.tid));
    column("launch_id", &Row::launch_id);
    column("correlation", [](const Row& row) {
      return row.slice.link == 0 || row.slice.sequence() ? Number()
                                                         : correlation_of(row.slice.link);
    });
    column("args", [self](const Row& row) { return self->arguments_of(row.slice); });
    column("instant", has(trace::flag::kInstant));
    column("open", has(trace::flag::kOpen));
    column("clipped", has(trace::flag::kClipped));
    column("inherited", has(trace::flag::kInherited));
  }

  void add(const trace::Process& process) {
    launches_.clear();
    has_streams_ = std::ranges::count(process.tracks, TrackKind::kStream, &trace::Track::kind) != 0;
    for (const trace::Track& track : process.tracks) {
      if (track.kind == TrackKind::kThread) add_thread(process, track);
    }
    std::ranges::stable_sort(launches_, {}, &Launch::link);
    for (const trace::Track& track : process.tracks) {
      if (track.kind != TrackKind::kThread) add_flat(process, track);
    }
  }

 private:
  struct Launch {
    std::uint64_t link;
    std::int64_t id;
    Nanos start;
  };

  void add_thread(const trace::Process& process, const trace::Track& track) {
    Nesting::Foresight seen = Nesting(part_, next_id_).foresee(track);
    std::size_t runs = 0;
    const auto take = [&](std::span<Row> run, std::span<const Nesting::Frame> going_on) {
      // A live job may overwrite events between the passes.
      const bool same =
          runs < seen.last_of_run.size() && seen.last_of_run[runs] == run.back().slice;
      ++runs;
      for (const Nesting::Frame& frame : going_on) {
        if (frame.id < run.front().id) continue;
        Number& self = run[frame.id - run.front().id].self;
        self = same ? Number(self.value_or(0) + seen.later_self[frame.id]) : std::nullopt;
      }
      for (Row& row : run) {
        const Slice& slice = row.slice;
        row.step = step_at(process, slice.start);
        if (has_streams_ && slice.link != 0 && !slice.sequence())
          launches_.push_back({slice.link, row.id, slice.start});
      }
      write(process, track, run);
    };
    Nesting(part_, next_id_).sweep(track, take);
  }

  void add_flat(const trace::Process& process, const trace::Track& track) {
    std::vector<Row> run;
    part_.for_each_slice(track, [&](const Slice& slice) {
      if (part_.names.category(slice.name) == Category::kCounter) return;
      Row row{slice, next_id_ + std::ssize(run)};
      const auto launch = std::ranges::lower_bound(launches_, slice.link, {}, &Launch::link);
      if (track.kind != TrackKind::kStream) {
        row.step = step_at(process, slice.start);
      } else if (launch != launches_.end() && launch->link == slice.link) {
        row.launch_id = launch->id;
        row.step = step_at(process, launch->start);
      }
      run.push_back(row);
      if (run.size() < kRunRows) return;
      write(process, track, run);
      run.clear();
    });
    write(process, track, run);
  }

  void write(const trace::Process& process, const trace::Track& track, std::span<const Row> run) {
    rows_.add_each(run, [&](const auto& column) { list_columns(this, process, track, column); });
    next_id_ += std::ssize(run);
  }

  Text arguments_of(const Slice& slice) {
    if (slice.detail == trace::kNoDetail) return std::nullopt;
    std::string& text = arguments_[slice.detail];
    if (text.empty()) text = json_object(part_.details[slice.detail]);
    return text;
  }

  const trace::Part& part_;
  std::int64_t& next_id_;
  BatchWriter& rows_;
  std::vector<std::string> arguments_;
  std::vector<Launch> launches_;  // Of one process.
  bool has_streams_ = false;
};

}  // namespace

Fields slice_fields() {
  Fields fields;
  SliceRows::list_columns(
      nullptr, {}, {}, [&fields]<typename Getter>(const char* name, const Getter&) {
        fields.push_back(
            trace::column_for<std::remove_cvref_t<std::invoke_result_t<Getter, const Row&>>>(name));
      });
  return fields;
}

void add_slices(const trace::Part& part, std::int64_t& next_id, BatchWriter& rows) {
  SliceRows slices(part, next_id, rows);
  for (const trace::Process& process : part.processes) slices.add(process);
}

std::optional<std::int64_t> step_at(const trace::Process& process, trace::Nanos time) {
  const std::optional<std::size_t> index = process.steps.index_at(time);
  return index ? Number(process.steps.list[*index].number) : std::nullopt;
}

}  // namespace tracewick::writers::arrow
