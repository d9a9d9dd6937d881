#include "readers/rocprof/rocprof.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "readers/json/value.hpp"
#include "readers/rocprof/record.hpp"

namespace tracewick::readers::rocprof {
namespace {

using json::Value;
using trace::Category;

std::optional<Category> category_of_buffer(std::string_view buffer) {
  if (buffer == "kernel_dispatch") return Category::kKernel;
  if (buffer == "memory_copy") return Category::kMemcpy;
  if (buffer == "hip_api") return Category::kRuntimeCall;
  if (buffer == "hsa_api") return Category::kDriverCall;
  if (buffer == "marker_api") return Category::kAnnotation;
  if (buffer.ends_with("_api")) return Category::kOperator;  // RCCL and other libraries.
  return std::nullopt;
}

/// Kineto's name for a copy, by which analyses know its direction.
std::string copy_name(const std::string& operation) {
  if (operation.ends_with("HOST_TO_DEVICE")) return "Memcpy HtoD (Host -> Device)";
  if (operation.ends_with("DEVICE_TO_HOST")) return "Memcpy DtoH (Device -> Host)";
  if (operation.ends_with("DEVICE_TO_DEVICE")) return "Memcpy DtoD (Device -> Device)";
  if (operation.ends_with("HOST_TO_HOST")) return "Memcpy HtoH (Host -> Host)";
  return operation;
}

/// rocprofv3 writes its tables before the records that refer to them.
class ProcessReader {
 public:
  ProcessReader(json::Stream& stream, json::Batching batching, imported::Draft& draft)
      : stream_(stream), batching_(batching), draft_(draft) {}

  void read() {
    stream_.members([&](const std::string& key) {
      if (has_records_ &&
          (key == "metadata" || key == "agents" || key == "kernel_symbols" || key == "strings")) {
        throw json::BadInput(stream_.offset(),
                             '"' + key + "\" comes after the records that need it",
                             "Give the file as rocprofv3 wrote it, without sorting its keys");
      }
      if (key == "metadata") return read_metadata(Value(stream_.value()));
      if (key == "agents") return stream_.elements([&] { add_agent(Value(stream_.value())); });
      if (key == "kernel_symbols") return read_kernel_symbols();
      if (key == "strings") return stream_.members([&](const auto& name) { read_strings(name); });
      if (key != "buffer_records" && key != "callback_records") return stream_.skip_value();
      stream_.members([&](const std::string& buffer) { read_buffer(buffer); });
    });
  }

 private:
  void read_metadata(const Value& metadata) {
    pid_ = metadata.integer("pid").value_or(0);
    imported::PidNotes& notes = draft_.pids[pid_];
    notes.is_host = true;
    notes.host = metadata["node"].text("hostname");
    if (const Value command = metadata["command"]; !command.children().empty()) {
      const std::string program = json::to_text(command.children().front().second);
      notes.name = program.substr(program.rfind('/') + 1);
    }
  }

  void add_agent(const Value& agent) {
    constexpr std::int64_t kGpu = 2;
    if (agent.integer("type") != kGpu) return;
    devices_[agent["id"].integer("handle").value_or(0)] =
        agent.integer("logical_node_type_id").value_or(std::ssize(devices_));
  }

  void read_kernel_symbols() {
    using Symbol = std::pair<std::string_view, std::string_view>;
    const auto parse = [](json::Cursor& cursor, Symbol& symbol) {
      cursor.members([&](std::string_view key) {
        const std::string_view value = cursor.value();
        if (key == "kernel_id") symbol.first = value;
        if (key == "formatted_kernel_name" || (key == "kernel_name" && symbol.second.empty())) {
          symbol.second = value;
        }
      });
    };
    json::read_records_as<Symbol>(stream_, batching_, draft_.losses, parse, [&](Symbol symbol) {
      kernels_[json::to_integer(symbol.first).value_or(-1)] = json::to_text(symbol.second);
    });
  }

  void read_strings(const std::string& table) {
    if (table != "buffer_records" && table != "marker_api") return stream_.skip_value();
    stream_.elements([&] {
      const std::string raw = stream_.value();
      const Value entry(raw);
      if (table == "marker_api") {
        messages_[entry.integer("key").value_or(-1)] = entry.text("value");
        return;
      }
      const Value operations = entry["operations"];
      std::vector<std::string>& names = operations_.emplace_back();
      for (const Value::Child& name : operations.children()) {
        names.push_back(json::to_text(name.second));
      }
    });
  }

  void read_buffer(const std::string& buffer) {
    if (stream_.peek() != '[') return stream_.skip_value();
    const std::optional<Category> category = category_of_buffer(buffer);
    names_.clear();
    json::read_records_as<Record>(
        stream_, batching_, draft_.losses, parse_record, [&](const Record& record) {
          category ? add(*category, record) : draft_.losses.add("unsupported_events");
        });
  }

  void add(Category category, const Record& record) {
    has_records_ = true;
    trace::Slice slice{record.time.start, record.time.end};
    if (slice.start < 0 || std::max(slice.start, slice.end) >= json::kMaxTime) {
      return draft_.losses.add("damaged_events");
    }
    if (slice.end < slice.start) {
      slice.end = slice.start;
      draft_.losses.add("bad_durations");
    }
    slice.name = name_for(category, record);
    if (category != Category::kAnnotation) slice.link = trace::link_of(record.correlation);
    // `roctxMarkA` gives its one timestamp twice.
    if (category == Category::kAnnotation && record.time.end == record.time.start) {
      slice.flags |= trace::flag::kInstant;
    }
    if (!trace::is_device_work(category)) {
      return draft_.add(draft_.raw_track({pid_, record.thread}), slice);
    }
    slice.detail = detail_for(category, record);
    draft_.add(stream_for(record), slice);
  }

  trace::NameId name_for(Category category, const Record& record) {
    if (category == Category::kAnnotation && messages_.contains(record.correlation)) {
      return draft_.intern({category, messages_.at(record.correlation)});
    }
    const auto [known, added] = names_.try_emplace({record.kind, record.operation, record.kernel});
    if (!added) return known->second;
    std::string text = fmt::format("operation {}", record.operation);
    if (category == Category::kKernel) {
      text = kernels_.contains(record.kernel) ? kernels_.at(record.kernel)
                                              : fmt::format("kernel {}", record.kernel);
      for (const std::string_view suffix : {" [clone .kd]", ".kd"}) {
        if (text.ends_with(suffix)) text.resize(text.size() - suffix.size());
      }
    } else if (const auto kind = static_cast<std::size_t>(record.kind);
               kind < operations_.size() &&
               static_cast<std::size_t>(record.operation) < operations_[kind].size()) {
      text = operations_[kind][record.operation];
    }
    if (category == Category::kMemcpy) text = copy_name(text);
    return known->second = draft_.intern({category, std::move(text)});
  }

  trace::DetailId detail_for(Category category, const Record& record) {
    const auto [known, added] =
        details_.try_emplace({record.work_items, record.block, record.bytes});
    if (!added) return known->second;
    if (category == Category::kMemcpy) {
      if (record.bytes < 0) return known->second = trace::kNoDetail;
      return known->second = draft_.details.intern(
                 {trace::literal(trace::argument::kBytes, std::to_string(record.bytes))});
    }
    // HSA counts the grid in work items, Kineto in blocks.
    Dimensions grid = record.work_items;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
      if (grid[axis] > 0 && record.block[axis] > 0) {
        grid[axis] = ((grid[axis] - 1) / record.block[axis]) + 1;
      }
    }
    return known->second = draft_.details.intern(
               {trace::literal("grid", fmt::format("[{}]", fmt::join(grid, ","))),
                trace::literal("block", fmt::format("[{}]", fmt::join(record.block, ",")))});
  }

  imported::RawTrackId stream_for(const Record& record) {
    auto device = devices_.find(record.agent);
    if (device == devices_.end()) device = devices_.find(record.source_agent);
    const std::int64_t index = device == devices_.end() ? 0 : device->second;
    // The draft needs a separate pid for each device. Negative pids cannot clash with a process's.
    const auto [pid, added] = device_pids_.try_emplace(index, -2 - std::ssize(draft_.pids));
    if (added) draft_.pids[pid->second].fed_by = pid_;
    // Without HIP tracing every stream id is 0, and only the hardware queues tell work apart.
    const bool by_queue = record.stream <= 0 && record.queue > 0;
    const std::int64_t tid = by_queue ? record.queue : record.stream;
    const imported::RawTrackId raw_track =
        draft_.raw_track({pid->second, tid, trace::TrackKind::kStream});
    if (!draft_.raw_tracks[raw_track].device) {
      draft_.raw_tracks[raw_track].device = index;
      if (by_queue) draft_.pids[pid->second].thread_names[tid] = fmt::format("queue {}", tid);
    }
    return raw_track;
  }

  json::Stream& stream_;
  json::Batching batching_;
  imported::Draft& draft_;
  std::int64_t pid_ = 0;
  bool has_records_ = false;
  std::map<std::int64_t, std::int64_t> devices_;  ///< By agent.
  std::map<std::int64_t, std::int64_t> device_pids_;
  std::unordered_map<std::int64_t, std::string> kernels_;
  std::unordered_map<std::int64_t, std::string> messages_;  ///< By correlation id.
  std::vector<std::vector<std::string>> operations_;        ///< By kind.
  std::map<std::array<std::int64_t, 3>, trace::NameId> names_;
  std::map<std::tuple<Dimensions, Dimensions, std::int64_t>, trace::DetailId> details_;
};

}  // namespace

void read_processes(json::Stream& stream, json::Batching batching, imported::Draft& draft) {
  stream.elements([&] { ProcessReader(stream, batching, draft).read(); });
}

}  // namespace tracewick::readers::rocprof
