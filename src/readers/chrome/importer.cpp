#include "readers/chrome/importer.hpp"

#include <fmt/format.h>

#include <bit>

#include "readers/chrome/dialects.hpp"
#include "readers/json/value.hpp"

namespace tracewick::readers::chrome {
namespace {

using imported::RawTrackId;
using imported::RowOrder;
using trace::TrackKind;

/// 31 years. A slice's end still fits in 64 bits if its start and the base are both `kMaxTime`.
constexpr trace::Nanos kMaxDuration = json::kMaxTime / 4;
/// The name is repeated for each series of a counter event, so its length is limited.
constexpr std::size_t kLongestCounterName = 12'000;
/// Pids and tids that are strings get numbers from here on, above any that Linux gives out.
constexpr std::int64_t kFirstInventedId = 1'000'000'000;

bool is_async(char phase) { return std::string_view("benSTpF").find(phase) != std::string::npos; }

/// Follows `c10::DeviceType`, except that HIP is `cuda`, as it is to Python.
std::string device_label(std::int64_t type, std::int64_t index) {
  if (type == 0) return "cpu";
  if (type == 1 || type == 6) return fmt::format("cuda:{}", index);
  return fmt::format("{}:{}", type == 12 ? "xpu" : (type == 19 ? "mtia" : "device"), index);
}

}  // namespace

void Importer::add(const Event& event) {
  if (event.phase == Event::kEmpty) return;
  if (event.phase == 'M') return add_metadata(event);
  if (event.phase == Event::kNoPhase || event.start == Event::kAbsent) {
    return draft_.losses.add("damaged_events");
  }
  switch (event.phase) {
    case 'i':
    case 'I':
      if (event.name == R"("[memory]")" && add_memory(event)) return;
      return add_slice(event);
    case 'X':
    case 'R':
    case 'n':
    case 'T':
    case 'p':
      return add_slice(event);
    case 'B':
    case 'b':
    case 'S':
      return add_edge(event, true);
    case 'E':
    case 'e':
    case 'F':
      return add_edge(event, false);
    case 'C':
      return add_counters(event);
    default:
      return draft_.losses.add("unsupported_events");
  }
}

void Importer::add_slice(const Event& event) {
  const KnownName name = name_for(event);
  KnownThread& thread = thread_for(event);
  if (name.marks_profiler_window && thread.has_pseudo_pid) return;
  const Meaning& meaning = arguments_.of(event, name.id);
  if (meaning.is_synthetic) return;
  trace::Slice slice{event.start, event.start, name.id, meaning.detail, event.link, meaning.flags};
  Side side = name.side;
  if (event.phase != 'X') {
    slice.flags |= trace::flag::kInstant;
    if (is_async(event.phase)) side = kAsync;
  } else if (event.duration >= 0 && event.duration < kMaxDuration) {
    slice.end += event.duration;
  } else {
    draft_.losses.add("bad_durations");
  }
  draft_.add(place(thread, side, meaning), slice);
}

void Importer::add_edge(const Event& event, bool begins) {
  const KnownName name = name_for(event);
  KnownThread& thread = thread_for(event);
  const Meaning& meaning = arguments_.of(event, name.id);
  const trace::Slice slice{event.start, event.start, name.id, meaning.detail, event.link};
  json::Hash scope = json::mix(thread.pid, thread.tid);
  // Spans are added as they end, so children come first.
  Side side = name.side == kDevice ? kDevice : kHostChildrenFirst;
  if (is_async(event.phase)) {
    side = kAsync;
    const bool nests = event.phase == 'b' || event.phase == 'e';
    scope = json::hash_of(event.id, nests ? json::hash_of(event.category) : event.name_hash);
    if (event.id.find("\"local\"") != std::string::npos) scope = json::mix(scope, thread.pid);
  }
  const RawTrackId raw_track = place(thread, side, meaning);
  begins ? spans_.begin(raw_track, scope, slice) : spans_.end(raw_track, scope, slice);
}

void Importer::add_counters(const Event& event) {
  const bool on_thread = !event.tid.empty();
  const RawTrackId raw_track = raw_track_for(thread_for(event), on_thread ? kHost : kCounters);
  std::string name = json::to_text(event.name);
  if (!event.id.empty()) name += fmt::format("[{}]", json::to_text(event.id));
  if (name.size() > kLongestCounterName) {
    name.resize(kLongestCounterName);
    draft_.losses.add("text_truncated");
  }
  const json::Value series(event.args);
  bool any = false;
  for (const auto& [key, raw] : series.children()) {
    const std::optional<double> value = json::to_double(raw);
    if (!value) continue;
    any = true;
    const std::string text = key == "value" ? name : name + " " + json::to_text(key);
    add_sample(raw_track, event.start, counter_named(text), *value);
  }
  if (!any) draft_.losses.add("unsupported_events");
}

bool Importer::add_memory(const Event& event) {
  const json::Value args(event.args);
  const std::optional<std::int64_t> type = args.integer("Device Type");
  const std::optional<std::int64_t> total = args.integer("Total Allocated");
  const std::optional<std::int64_t> change = args.integer("Bytes");
  if (!type || (!total && !change)) return false;
  const std::string device = device_label(*type, args.integer("Device Id").value_or(0));
  const RawTrackId raw_track = raw_track_for(thread_for(event), kHost);
  // Traces of 2021 do not say what was allocated before they began.
  const trace::NameId counter =
      counter_named((total ? "memory allocated (" : "memory growth (") + device + ")");
  if (total) {
    add_sample(raw_track, event.start, counter, static_cast<double>(*total));
  } else {
    spans_.change(raw_track, event.start, counter, *change);
  }
  if (const std::optional<std::int64_t> address = args.integer("Addr"); address && change) {
    draft_.raw_tracks[raw_track].allocations.push_back(
        {.time = event.start,
         .address = static_cast<std::uint64_t>(*address),
         .bytes = *change,
         .allocated = total.value_or(-1),
         .reserved = args.integer("Total Reserved").value_or(-1),
         .counter = counter});
  }
  return true;
}

void Importer::add_sample(RawTrackId raw_track, trace::Nanos time, trace::NameId name,
                          double value) {
  draft_.add(raw_track, {time, time, name, trace::kNoDetail, std::bit_cast<std::uint64_t>(value),
                         trace::flag::kInstant});
}

void Importer::add_metadata(const Event& event) {
  const json::Hash all = json::mix(json::mix(event.name_hash, event.thread_hash), event.args_hash);
  if (metadata_seen_.find(all) != nullptr) return;
  metadata_seen_.insert(all, true);

  const std::string_view kind = json::unquoted(event.name);
  const json::Value args(event.args);
  const KnownThread& thread = thread_for(event);
  imported::PidNotes& notes = draft_.pids[thread.pid];
  if (kind == "thread_name") {
    notes.thread_names[thread.tid] = args.text("name");
  } else if (kind == "process_name") {
    notes.name = args.text("name");
    notes.is_device = notes.is_device || names_a_device(notes.name);
  } else if (kind == "process_labels") {
    notes.is_device = notes.is_device || names_a_device(args.text("labels"));
    notes.is_host = notes.is_host || args.text("labels") == "CPU";
  }
}

Importer::KnownName Importer::name_for(const Event& event) {
  const KnownName* known = names_.find(event.name_hash);
  if (known == nullptr) {
    const std::string category = json::to_text(event.category);
    trace::Name name = name_of(category, json::to_text(event.name));
    KnownName fresh{.side = writes_children_first(category) ? kHostChildrenFirst : kHost,
                    .marks_profiler_window = marks_profiler_window(name),
                    .was_mended = json::has_stray_backslash(event.name)};
    if (is_on_device(name)) fresh.side = kDevice;
    fresh.id = draft_.intern(std::move(name));
    known = &names_.insert(event.name_hash, fresh);
  }
  if (known->was_mended) draft_.losses.add("mended_events");
  return *known;
}

trace::NameId Importer::counter_named(const std::string& text) {
  const json::Hash hash = json::hash_of(text);
  if (const trace::NameId* known = counters_.find(hash)) return *known;
  return counters_.insert(hash, draft_.intern({trace::Category::kCounter, text}));
}

std::int64_t Importer::number_for(std::string_view raw) {
  std::string_view text = json::unquoted(raw);
  if (raw.empty() || raw == "null") return 0;
  if (text.starts_with("stream ")) text.remove_prefix(text.find(' ') + 1);
  if (const std::optional<std::int64_t> number = json::to_integer(text)) return *number;
  const std::int64_t next = kFirstInventedId + std::ssize(invented_ids_);
  return invented_ids_.try_emplace(json::to_text(raw), next).first->second;
}

Importer::KnownThread& Importer::thread_for(const Event& event) {
  if (KnownThread* known = threads_.find(event.thread_hash)) return *known;
  KnownThread thread{.pid = number_for(event.pid), .tid = number_for(event.tid)};
  thread.raw_tracks.fill(kNoRawTrack);
  const auto is_word = [](std::string_view raw) {
    return json::is_string(raw) && !json::to_integer(raw);
  };
  thread.has_pseudo_pid = is_word(event.pid);
  imported::PidNotes& notes = draft_.pids[thread.pid];
  if (thread.has_pseudo_pid && notes.name.empty()) notes.name = json::to_text(event.pid);
  if (is_word(event.tid)) notes.thread_names.try_emplace(thread.tid, json::to_text(event.tid));
  return threads_.insert(event.thread_hash, thread);
}

RawTrackId Importer::raw_track_for(KnownThread& thread, Side side) {
  RawTrackId& raw_track = thread.raw_tracks[side];
  if (raw_track != kNoRawTrack) return raw_track;
  imported::RawTrackKey key{.pid = thread.pid, .tid = thread.tid};
  if (side == kHostChildrenFirst || side == kAsync) key.order = RowOrder::kChildrenFirst;
  if (side == kDevice) key.kind = TrackKind::kStream;
  if (side == kAsync || side == kCounters) {
    key.kind = TrackKind::kLoose;
    key.tid = 0;
    key.title = side == kAsync ? "async" : "counters";
  }
  return raw_track = draft_.raw_track(key);
}

/// Chooses a slice's raw track, and notes there any rank or device that the arguments name.
RawTrackId Importer::place(KnownThread& thread, Side side, const Meaning& meaning) {
  if (!draft_.stated.empty()) {  // Our exports state the kind of each track.
    return meaning.home_tid ? draft_.raw_track({thread.pid, *meaning.home_tid})
                            : raw_track_for(thread, kHost);
  }
  const RawTrackId id = raw_track_for(thread, meaning.on_device && side != kAsync ? kDevice : side);
  imported::RawTrack& raw_track = draft_.raw_tracks[id];
  if (meaning.rank) {
    if (raw_track.rank_votes == 0) raw_track.rank = *meaning.rank;
    if (raw_track.rank == *meaning.rank) ++raw_track.rank_votes;
  }
  if (side == kDevice && !raw_track.device)
    raw_track.device = draft_.details.integer(meaning.detail, "device");
  return id;
}

}  // namespace tracewick::readers::chrome
