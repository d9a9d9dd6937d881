#include "readers/formats.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "format/file.hpp"
#include "readers/chrome/chrome.hpp"
#include "readers/flight/flight.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"
#include "readers/memory/snapshot.hpp"
#include "readers/nsys/nsys.hpp"
#include "readers/pickles.hpp"
#include "readers/rocprof/rocprof.hpp"
#include "readers/torch_trace/torch_trace.hpp"
#include "readers/unread_formats.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

using json::BadInput;

constexpr std::string_view kEventsKey = "traceEvents";
constexpr std::string_view kRocprofKey = "rocprofiler-sdk-tool";
constexpr const char* kGiveATrace =
    "Give a trace from tracewick, torch.profiler, Nsight Systems, TORCH_TRACE, VizTracer or "
    "rocprofv3, or Chrome trace JSON";

bool begins_with(json::Stream& stream, std::string_view mark) {
  return stream.ahead(mark.size()) == mark;
}

bool is_tar(json::Stream& stream) {
  constexpr std::size_t kTarMark = 257;
  const std::string_view head = stream.ahead(kTarMark + 5);
  return head.size() > kTarMark && head.substr(kTarMark) == "ustar" && head.find('\0') < kTarMark;
}

/// Whether these keys stand near the start of the file, in this order and before any events.
bool opens_with_keys(json::Stream& stream, std::initializer_list<std::string_view> keys) {
  constexpr std::size_t kOpeningBytes = 4096;
  std::string_view head = stream.ahead(kOpeningBytes);
  head = head.substr(0, head.find(kEventsKey));
  std::size_t at = 0;
  for (const std::string_view key : keys) at = head.find('"' + std::string(key) + "\":", at);
  return at != std::string_view::npos;
}

bool is_chrome(json::Stream& stream) {
  const std::string_view head = stream.ahead(std::size_t{16} << 10U);
  const auto mentions = [head](std::string_view text) {
    return head.find(text) != std::string_view::npos;
  };
  const bool has_events = mentions("\"ph\"") && (mentions("\"ts\"") || mentions("\"pid\""));
  const bool has_kineto_header = mentions("\"schemaVersion\"") && mentions("\"deviceProperties\"");
  const bool mentions_events = mentions("\"traceEvents\"");
  if (stream.at_end() || stream.peek() != '{') return has_events && begins_with(stream, "[");
  if (has_kineto_header) return true;

  try {
    for (stream.expect('{'); stream.offset() < json::kMaxValueBytes; stream.expect(',')) {
      if (json::unquoted(stream.value()) == kEventsKey) return true;
      stream.expect(':');
      stream.skip_value();
      if (stream.take('}')) break;
    }
    return false;
  } catch (const BadInput&) {
    return mentions_events;
  } catch (const json::CutOff&) {
    return mentions_events;
  }
}

/// Reads the top-level value with `read_value`. A file that ends early is counted as cut off.
void read_document(json::Stream& stream, trace::Losses& losses,
                   const std::function<void()>& read_value) {
  try {
    read_value();
    if (stream.at_end()) return;
    const std::string cause = json::expected_but_found("the end of the file", stream.ahead(20));
    throw json::bad_syntax(stream.offset(), cause);
  } catch (const json::CutOff&) {
    losses.add("cut_off_files");
  }
}

std::unique_ptr<trace::Part> read_rocprof(json::Stream& stream, const ImportOptions& options) {
  imported::Draft draft(options.row_memory_bytes);
  read_document(stream, draft.losses, [&] {
    stream.members([&](const std::string& key) {
      if (key != kRocprofKey) return stream.skip_value();
      rocprof::read_processes(stream, options.batching, draft);
    });
  });
  return imported::finish(std::move(draft));
}

std::unique_ptr<trace::Part> read_chrome(json::Stream& stream, const ImportOptions& options) {
  if (stream.at_end()) throw BadInput("the file is empty", "Export the trace again");
  if (stream.peek() != '{' && stream.peek() != '[') {
    const std::string found = json::expected_but_found("'{' or '['", stream.ahead(20));
    throw BadInput("not a trace: at byte " + std::to_string(stream.offset()) + ", " + found,
                   kGiveATrace);
  }
  imported::Draft draft(options.row_memory_bytes);
  chrome::Reader chrome(stream, options.batching, draft);
  read_document(stream, draft.losses, [&] {
    if (stream.peek() == '[') return chrome.read_events();
    bool found = false;
    stream.members([&](const std::string& key) {
      found = found || key == kEventsKey;
      key == kEventsKey ? chrome.read_events() : chrome.read_member(key);
    });
    if (!found) throw BadInput("not a trace: this JSON has no \"traceEvents\"", kGiveATrace);
  });
  chrome.finish();
  return imported::finish(std::move(draft));
}

std::unique_ptr<trace::Part> read_dump(json::Stream& stream, const ImportOptions& options) {
  return flight::read_dump(stream, options.file_name);
}

struct Format {
  std::string_view name;
  Content content;
  bool (*sniff)(json::Stream&);  ///< Gets the decompressed bytes of a gzipped file.
  /// Null for archives, and for recordings, which `FoundFile::source` opens together.
  std::unique_ptr<trace::Part> (*open)(json::Stream&, const ImportOptions&);
  const char* conversion = nullptr;  ///< For a format that is not read.
};

/// The first format that recognises a file reads it. A file that none recognises goes to the last
/// reader, which says what is wrong with it. Only the last sniffer may consume input.
constexpr auto kFormats = std::to_array<Format>({
    {"tracewick", Content::kRecording,
     [](auto& in) { return begins_with(in, {format::kMagic.data(), format::kMagic.size()}); }},
    {"zip", Content::kArchive, [](auto& in) { return begins_with(in, "PK\x03\x04"); }},
    {"zstd", Content::kArchive, [](auto& in) { return begins_with(in, "\x28\xb5\x2f\xfd"); }},
    {"bzip2", Content::kArchive, [](auto& in) { return begins_with(in, "BZh"); }},
    {"xz", Content::kArchive, [](auto& in) { return begins_with(in, "\xfd\x37zXZ"); }},
    {"lz4", Content::kArchive, [](auto& in) { return begins_with(in, "\x04\x22\x4d\x18"); }},
    {"7z", Content::kArchive, [](auto& in) { return begins_with(in, "7z\xbc\xaf"); }},
    {"twice gzipped", Content::kArchive, [](auto& in) { return begins_with(in, "\x1f\x8b"); }},
    {"tar", Content::kArchive, is_tar},
    {"an Nsight Systems report", Content::kUnread, is_nsight_report, nullptr,
     "Convert it with `nsys export --type sqlite FILE`, and give the .sqlite file"},
    {"a rocpd database", Content::kUnread, is_rocpd, nullptr,
     "Profile again with `rocprofv3 --output-format json`"},
    {"an XPlane profile", Content::kUnread, is_xplane, nullptr,
     "Give the .trace.json.gz file that JAX saves beside it"},
    {"a Perfetto protobuf trace", Content::kUnread, is_perfetto, nullptr,
     "Convert it with `traceconv json FILE trace.json`"},
    {"Nsight Systems", Content::kDatabase, nsys::is_database, nsys::read_export},
    {"TORCH_TRACE", Content::kCompileLog, torch_trace::is_log,
     [](auto& in, auto& options) { return torch_trace::read_log(in, options.file_name); }},
    {"Flight Recorder", Content::kDump, flight::is_dump, read_dump},
    {"memory snapshot", Content::kSnapshot, memory::is_snapshot,
     [](auto& in, auto& options) { return memory::read_snapshot(in, options.file_name); }},
    {"pickle", Content::kPickle, is_pickle, read_dump},
    {"rocprofv3", Content::kTimeline, [](auto& in) { return opens_with_keys(in, {kRocprofKey}); },
     read_rocprof},
    {"tracewick export", Content::kExport,
     [](auto& in) { return opens_with_keys(in, {"schemaVersion", "tracewick"}); }, read_chrome},
    {"Chrome JSON", Content::kTimeline, is_chrome, read_chrome},
});

}  // namespace

Content content_of(const std::filesystem::path& file) {
  trace::Progress unseen;
  try {
    json::Stream stream(json::decoded(json::file_input(file, unseen)));
    const auto* const format =
        std::ranges::find_if(kFormats, [&](const Format& one) { return one.sniff(stream); });
    if (format == kFormats.end()) return Content::kOther;
    const bool is_other = format->content == Content::kDatabase && nsys::is_other_database(file);
    return is_other ? Content::kOther : format->content;
  } catch (const BadInput&) {
    return Content::kUnreadable;
  }
}

std::unique_ptr<trace::Part> read_import(std::unique_ptr<json::Input> bytes,
                                         const ImportOptions& options) {
  json::Stream stream(json::decoded(std::move(bytes)));
  const Format& format = *std::find_if(kFormats.begin(), kFormats.end() - 1,
                                       [&](const Format& one) { return one.sniff(stream); });
  if (format.content == Content::kRecording) {
    throw BadInput("a recording cannot be read from a pipe", "Give its file or its folder");
  }
  if (format.content == Content::kArchive) {
    throw BadInput(
        "this is a " + std::string(format.name) + " file, and only gzip is read directly",
        "Unpack it first");
  }
  if (format.content == Content::kUnread) {
    throw BadInput("this is " + std::string(format.name) + ", which tracewick does not read",
                   format.conversion);
  }
  std::unique_ptr<trace::Part> part = format.open(stream, options);
  if (!part->processes.empty() || format.content == Content::kCompileLog) return part;
  if (part->losses.count("cut_off_files") != 0) {
    throw BadInput(stream.offset(), "the file is cut off before its first usable event",
                   "Copy or export the trace again");
  }
  if (part->losses.count("damaged_events") != 0) {
    throw BadInput(R"(not a trace: no event has both a phase ("ph") and a usable time ("ts"))",
                   kGiveATrace);
  }
  return part;
}

trace::PartSource import_source(const std::filesystem::path& file, std::uint64_t bytes,
                                std::optional<std::int64_t> first_rank) {
  return {file, bytes, [file, first_rank](unsigned threads, trace::Progress& progress) {
            try {
              return read_import(json::file_input(file, progress), {.batching = {threads},
                                                                    .path = file,
                                                                    .progress = &progress,
                                                                    .file_name = file.filename(),
                                                                    .first_rank = first_rank});
            } catch (const BadInput& error) {
              throw trace::FileError(file, error.what(), error.fix);
            }
          }};
}

}  // namespace tracewick::readers
