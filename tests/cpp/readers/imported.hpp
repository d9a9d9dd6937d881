#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "readers/formats.hpp"

namespace tracewick::readers {

inline std::unique_ptr<trace::Part> read(std::string_view text, const ImportOptions& options = {}) {
  return read_import(json::memory_input(text), options);
}

inline std::string line_of(const trace::Part& part, const trace::Slice& slice) {
  using std::to_string;
  const trace::Name& name = part.names[slice.name];
  std::string line = "    " + to_string(slice.start) + ".." + to_string(slice.end) + " ";
  line.append(name.category_label()).append(" ").append(name.text);
  if (!name.file.empty()) line += " @" + name.file + ":" + to_string(name.line);
  if (name.category == trace::Category::kCounter) {
    return line + " = " + to_string(static_cast<std::int64_t>(slice.counter_value())) + "\n";
  }
  if (slice.link != 0) line += " link=" + to_string(slice.link);
  for (const trace::Argument& argument : part.details[slice.detail]) {
    const bool is_text = argument.type == trace::Argument::Type::kText;
    line += " " + argument.key + "=" + (is_text ? "'" + argument.value + "'" : argument.value);
  }
  if (slice.has(trace::flag::kOpen)) line += " open";
  if (slice.has(trace::flag::kInstant)) line += " instant";
  return line + "\n";
}

/// All that a part holds, one line a thing, after a line break.
inline std::string listing(const trace::Part& part) {
  using std::to_string;
  std::string text = "\n";
  for (const trace::Process& process : part.processes) {
    text += "process " + to_string(process.pid);
    if (process.rank) text += " rank " + to_string(*process.rank);
    text += process.name.empty() ? "\n" : " '" + process.name + "'\n";
    for (const trace::Track& track : process.tracks) {
      if (track.kind == trace::TrackKind::kThread) text += "  thread ";
      if (track.kind == trace::TrackKind::kLoose) text += "  loose ";
      if (track.kind == trace::TrackKind::kStream) text += "  gpu " + to_string(track.device) + "/";
      text += to_string(track.tid) + (track.name.empty() ? "\n" : " '" + track.name + "'\n");
      part.for_each_slice(track, [&](const trace::Slice& slice) { text += line_of(part, slice); });
    }
  }
  for (const auto& [kind, count] : part.losses.counts()) {
    text += "loss " + kind + " " + to_string(count) + "\n";
  }
  return text;
}

inline std::string listing(std::string_view text, const ImportOptions& options = {}) {
  return listing(*read(text, options));
}

}  // namespace tracewick::readers
