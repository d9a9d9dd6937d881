// Chrome's trace event format, in Kineto's spelling. One event a line.

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "writers/chrome_header.hpp"
#include "writers/formats.hpp"
#include "writers/json_text.hpp"
#include "writers/timeline.hpp"

namespace tracewick::writers {
namespace {

using trace::Nanos;
using trace::Slice;

/// Appends `prefix`, then microseconds with three decimals. That is exact, and fits a double.
void append_time(std::string& out, std::string_view prefix, Nanos time) {
  std::array<char, 48> text;
  char* end = std::ranges::copy(prefix, text.data()).out;
  if (time < 0) *end++ = '-';
  const std::uint64_t size = time < 0 ? -static_cast<std::uint64_t>(time) : time;
  end = fmt::format_to(end, FMT_COMPILE("{}"), size / 1000);
  *end++ = '.';
  for (const unsigned unit : {100U, 10U, 1U}) *end++ = static_cast<char>('0' + (size / unit % 10));
  out.append(text.data(), end - text.data());
}

bool is_ours(std::string_view key) {
  return key == "home_tid" || key == "synthetic" ||
         std::ranges::find(kShownFlags, key, &ShownFlag::key) != kShownFlags.end();
}

class ChromeTimeline final : public Timeline {
 public:
  ChromeTimeline(BlockStream& stream, Nanos base)
      : stream_(stream), out_(stream.buffer()), base_(base) {}

  void begin_part(const trace::Part& part) override {
    part_ = &part;
    names_.assign(part.names.size(), {});
    details_.assign(part.details.size(), {});
  }

  void begin_process(const trace::Process& process, std::int64_t pid) override {
    title_ = title_of(process, pid);
    name_process(pid, title_);
    append_totals(totals_, processes_++, part_->names, process.omissions);
  }

  /// The entries of `tracewickTotals`, each after a comma.
  [[nodiscard]] const std::string& totals() const { return totals_; }

  void add_lane(const Lane& lane) override {
    const auto [pid, tid] = lane.address;
    if (lane.is_stream() && !named_pids_.contains(pid)) {
      const std::string gpu = fmt::format("GPU {}", lane.track->device);
      name_process(pid, gpu + " of " + title_);
      add_metadata("process_labels", {pid, 0}, "labels", json_string(gpu));
    }
    add_metadata("thread_name", lane.address, "name", json_string(lane.name));
    add_metadata("thread_sort_index", lane.address, "sort_index", std::to_string(lanes_seen_++));

    LaneText& text = lanes_.emplace_back(LaneText{fmt::format(R"(,"pid":{},"tid":{})", pid, tid)});
    if (lane.is_stream()) {
      text.stream = fmt::format(R"("device":{},"stream":{},)", lane.track->device, lane.track->tid);
    }
    if (lane.number != 0) text.home = fmt::format(R"("home_tid":{},)", lane.home_tid);
  }

  void add_span(const Lane& lane, const Span& span) override {
    begin_event(R"({"ph":"X")");
    out_ += fmt::format(R"(,"cat":"{}","name":{})", span.category, json_string(span.name));
    append_place(lane, span.time.start);
    append_time(out_, R"(,"dur":)", span.time.length());
    out_ += R"(,"args":{"synthetic":true)";
    for (const trace::Argument& argument : span.arguments) {
      out_ += fmt::format(",{}:{}", json_string(argument.key), json_value(argument));
    }
    end_event(span.open ? R"(,"open":true}})" : "}}");
    if (span.arriving != 0)
      add_arrow("collective_flow", span.arriving, true, lane, span.time.start);
    if (span.leaving != 0) add_arrow("collective_flow", span.leaving, false, lane, span.time.start);
  }

  void add_slice(const Lane& lane, const Slice& slice, Arrows arrows) override {
    const bool instant = slice.has(trace::flag::kInstant);
    begin_event(instant ? R"({"ph":"i","s":"t")" : R"({"ph":"X")");
    out_ += name_text(slice.name);
    append_place(lane, slice.start);
    if (!instant) append_time(out_, R"(,"dur":)", slice.end - slice.start);
    append_arguments(lane, slice);
    end_event("}");

    for (std::uint64_t id = arrows.first; id < arrows.first + arrows.count; ++id) {
      add_arrow("ac2g", id, arrows.arrive, lane, slice.start);
    }
  }

  void add_sample(const Lane& lane, const Slice& sample) override {
    begin_event(R"({"ph":"C")");
    out_ += name_text(sample.name);
    append_place(lane, sample.start);
    const double value = sample.counter_value();
    // JSON has no number for nan or inf.
    end_event(
        fmt::format(R"(,"args":{{"value":{0}{1}{0}}}}})", std::isfinite(value) ? "" : "\"", value));
  }

  void end_track() override { lanes_.clear(); }

 private:
  /// All but `address` are members of `args`, each followed by a comma.
  struct LaneText {
    std::string address;
    std::string stream;
    std::string home;
  };
  struct DetailText {
    bool ready = false;
    std::string arguments;
    std::string off_stream;  // `stream` and `device`, for slices that are not on a stream.
    std::string unlinked;    // `correlation`, for slices whose link does not give one.
  };

  void begin_event(std::string_view text) {
    out_ += separator_;
    separator_ = ",\n";
    out_ += text;
  }
  void end_event(std::string_view text) {
    out_ += text;
    stream_.end_record();
  }

  void add_arrow(std::string_view category, std::uint64_t id, bool arrives, const Lane& lane,
                 Nanos time) {
    begin_event(arrives ? R"({"ph":"f","bp":"e","cat":")" : R"({"ph":"s","cat":")");
    out_.append(category).append(R"(","name":")").append(category).append(R"(","id":)");
    out_ += fmt::format_int(id).c_str();
    append_place(lane, time);
    end_event("}");
  }

  void add_metadata(std::string_view name, Address address, std::string_view key,
                    std::string_view value) {
    begin_event(R"({"ph":"M")");
    end_event(fmt::format(R"(,"name":"{}","pid":{},"tid":{},"ts":0,"args":{{"{}":{}}}}})", name,
                          address.pid, address.tid, key, value));
  }

  void name_process(std::int64_t pid, const std::string& name) {
    add_metadata("process_name", {pid, 0}, "name", json_string(name));
    add_metadata("process_sort_index", {pid, 0}, "sort_index", std::to_string(named_pids_.size()));
    named_pids_.insert(pid);
  }

  void append_place(const Lane& lane, Nanos time) {
    out_ += lanes_[lane.number].address;
    append_time(out_, R"(,"ts":)", time - base_);
  }

  void append_arguments(const Lane& lane, const Slice& slice) {
    const LaneText& of_lane = lanes_[lane.number];
    if (!lane.is_stream() && lane.number == 0 && slice.link == 0 && slice.flags == 0 &&
        slice.detail == trace::kNoDetail) {
      return;
    }
    const DetailText& detail = detail_text(slice.detail);
    out_ += R"(,"args":{)";
    // Tools that read Kineto's traces treat any event with a `stream` as GPU work.
    if (part_->names.category(slice.name) != trace::Category::kDeviceAnnotation)
      out_ += of_lane.stream;
    out_ += of_lane.home;
    out_ += detail.arguments;
    if (!lane.is_stream()) out_ += detail.off_stream;
    const std::optional<std::int64_t> sequence = slice.sequence();
    if (sequence) out_ += fmt::format(R"("{}":{},)", trace::argument::kSequence, *sequence);
    out_ += slice.link == 0 || sequence
                ? detail.unlinked
                : fmt::format(R"("correlation":{},)", correlation_of(slice.link));
    for (const auto& [flag, key] : kShownFlags) {
      if (slice.has(flag)) out_ += fmt::format(R"("{}":true,)", key);
    }
    if (out_.back() == ',') out_.pop_back();
    out_ += '}';
  }

  const std::string& name_text(trace::NameId id) {
    std::string& text = names_[id];
    if (!text.empty()) return text;
    const trace::Name& name = part_->names[id];
    const std::string shown =
        name.file.empty() ? name.text : fmt::format("{}({}): {}", name.file, name.line, name.text);
    return text = fmt::format(R"(,"cat":{},"name":{})", json_string(name.category_label()),
                              json_string(shown));
  }

  const DetailText& detail_text(trace::DetailId id) {
    DetailText& text = details_[id];
    if (std::exchange(text.ready, true)) return text;
    for (const trace::Argument& argument : part_->details[id]) {
      const std::string& key = argument.key;
      const bool of_stream = key == "stream" || key == "device";
      std::string& into =
          of_stream ? text.off_stream : (key == "correlation" ? text.unlinked : text.arguments);
      into +=
          fmt::format("{}:{},", json_string(is_ours(key) ? key + "_" : key), json_value(argument));
    }
    return text;
  }

  BlockStream& stream_;
  std::string& out_;
  Nanos base_;
  std::string_view separator_ = "\n";
  const trace::Part* part_ = nullptr;
  std::string title_;
  std::size_t processes_ = 0;
  std::string totals_;
  std::set<std::int64_t> named_pids_;
  std::size_t lanes_seen_ = 0;
  std::vector<LaneText> lanes_;
  std::vector<std::string> names_;
  std::vector<DetailText> details_;
};

}  // namespace

void write_chrome(Selection& selection, BlockStream& stream) {
  std::vector<Addresses> addresses = assign_addresses(selection.excerpts());
  stream.buffer() += "{" + chrome_header(selection, addresses);
  write_collectives(selection, stream);
  write_histories(selection, stream);
  write_serving(selection, stream);
  stream.buffer() += R"("traceEvents":[)";
  ChromeTimeline timeline(stream, selection.start());
  draw(selection, addresses, timeline);
  if (!timeline.totals().empty())
    stream.buffer().append("\n],\n\"tracewickTotals\":[").append(timeline.totals(), 1);
  stream.buffer() += "\n]}\n";
}

}  // namespace tracewick::writers
