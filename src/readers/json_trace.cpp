#include "readers/json_trace.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "readers/chrome/chrome.hpp"
#include "readers/json/limits.hpp"
#include "readers/rocprof/rocprof.hpp"
#include "readers/torch_trace/torch_trace.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

using json::BadInput;
using namespace std::string_view_literals;

constexpr std::string_view kEventsKey = "traceEvents";
constexpr std::string_view kRocprofKey = "rocprofiler-sdk-tool";
constexpr const char* kGiveATrace =
    "Give a trace from tracewick, torch.profiler, TORCH_TRACE, VizTracer or rocprofv3, or Chrome "
    "trace JSON";

constexpr auto kArchives = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"PK\x03\x04", "zip"},
    {"\x28\xb5\x2f\xfd", "zstd"},
    {"BZh", "bzip2"},
    {"\xfd\x37zXZ", "xz"},
    {"\x1f\x8b", "twice gzipped"},
});

std::string_view archive_kind(json::Stream& stream) {
  constexpr std::size_t kTarMark = 257;
  const std::string_view head = stream.ahead(kTarMark + 5);
  for (const auto& [mark, kind] : kArchives) {
    if (head.starts_with(mark)) return kind;
  }
  return head.size() > kTarMark && head.substr(kTarMark) == "ustar" && head.find('\0') < kTarMark
             ? "tar"sv
             : ""sv;
}

void require_json(json::Stream& stream) {
  if (const std::string_view kind = archive_kind(stream); !kind.empty()) {
    throw BadInput("this is a " + std::string(kind) + " file, and only gzip is read directly",
                   "Unpack it first");
  }
  if (stream.at_end()) throw BadInput("the file is empty", "Export the trace again");
  if (stream.peek() == '{' || stream.peek() == '[') return;
  const std::string found = json::expected_but_found("'{' or '['", stream.ahead(20));
  throw BadInput("not a trace: at byte " + std::to_string(stream.offset()) + ", " + found,
                 kGiveATrace);
}

void read_document(json::Stream& stream, json::Batching batching, imported::Draft& draft) {
  chrome::Reader chrome(stream, batching, draft);
  bool found = false;
  try {
    if (stream.peek() == '[') {
      found = true;
      chrome.read_events();
    } else {
      stream.members([&](const std::string& key) {
        found = found || key == kEventsKey || key == kRocprofKey;
        if (key == kEventsKey) return chrome.read_events();
        if (key == kRocprofKey) return rocprof::read_processes(stream, batching, draft);
        chrome.read_member(key);
      });
    }
    if (!found) throw BadInput("not a trace: this JSON has no \"traceEvents\"", kGiveATrace);
    if (!stream.at_end()) {
      const std::string cause = json::expected_but_found("the end of the file", stream.ahead(20));
      throw json::bad_syntax(stream.offset(), cause);
    }
  } catch (const json::CutOff&) {
    draft.losses.add("cut_off_files");
  }
  chrome.finish();
}

bool has_trace_keys(json::Stream& stream) {
  const std::string_view head = stream.ahead(std::size_t{16} << 10U);
  const auto mentions = [head](std::string_view text) {
    return head.find(text) != std::string_view::npos;
  };
  const bool has_events = mentions("\"ph\"") && (mentions("\"ts\"") || mentions("\"pid\""));
  const bool has_kineto_header = mentions("\"schemaVersion\"") && mentions("\"deviceProperties\"");
  if (stream.peek() == '[') return has_events;
  if (stream.peek() != '{') return false;
  if (has_kineto_header) return true;

  struct Decided : std::exception {};
  bool found = false;
  try {
    stream.members([&](const std::string& key) {
      found = key == kEventsKey || key == kRocprofKey;
      if (found || stream.offset() > json::kMaxValueBytes) throw Decided();
      stream.skip_value();
    });
  } catch (const Decided&) {
    return found;
  }
  return false;
}

}  // namespace

std::unique_ptr<trace::Part> read_json_trace(std::unique_ptr<json::Input> bytes,
                                             const JsonOptions& options,
                                             std::string_view file_name) {
  json::Stream stream(json::decoded(std::move(bytes)));
  if (archive_kind(stream).empty() && torch_trace::is_log(stream)) {
    return torch_trace::read_log(stream, file_name);
  }
  require_json(stream);
  imported::Draft draft(options.row_memory_bytes);
  read_document(stream, options.batching, draft);
  std::unique_ptr<trace::Part> part = imported::finish(std::move(draft));
  if (!part->processes.empty()) return part;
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

bool looks_like_json_trace(const std::filesystem::path& file) {
  // Where the content cannot be seen, the name has to do.
  std::string name = file.filename().string();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const bool named_so =
      name.find(".json") != std::string::npos || name.find("torch_trace") != std::string::npos;
  trace::Progress unseen;
  std::optional<json::Stream> stream;
  bool mentions_events = false;
  try {
    stream.emplace(json::decoded(json::file_input(file, unseen)));
    if (!archive_kind(*stream).empty()) return named_so;
    if (torch_trace::is_log(*stream)) return true;
    mentions_events = stream->ahead(4096).find("\"traceEvents\"") != std::string::npos;
  } catch (const BadInput&) {
    return named_so;
  }
  try {
    return has_trace_keys(*stream);
  } catch (const BadInput&) {
    return mentions_events;
  } catch (const json::CutOff&) {
    return mentions_events;
  }
}

trace::PartSource json_source(const std::filesystem::path& file) {
  std::error_code is_a_pipe;
  const std::uintmax_t bytes = std::filesystem::file_size(file, is_a_pipe);
  return {file, is_a_pipe ? 0 : bytes, [file](unsigned threads, trace::Progress& progress) {
            try {
              return read_json_trace(json::file_input(file, progress), {{threads}},
                                     file.filename().string());
            } catch (const BadInput& error) {
              throw trace::FileError(file, error.what(), error.fix);
            }
          }};
}

}  // namespace tracewick::readers
