#include "readers/torch_trace/reasons.hpp"

#include "readers/json/value.hpp"
#include "readers/torch_trace/text_parts.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::torch_trace {
namespace {

/// Since torch 2.7 a message has a title, on the line above its explanation.
std::string_view title_of(std::string_view message) {
  if (!mentions(message, "\n  Explanation:")) return trimmed(before(trimmed(message), "\n"));
  const std::string_view above = before(message, "\n  Explanation:");
  return trimmed(above.substr(above.rfind('\n') + 1));
}

void add_failed_guard(std::string_view message, std::vector<FailedGuard>& all) {
  std::string_view text = before(before(message, "\n"), "  # ");
  std::string_view graph;
  const std::size_t id_size = text.find_first_not_of("0123456789/!");
  if (id_size != kNowhere && text.substr(id_size, 2) == ": ") {
    graph = text.substr(0, id_size);
    text.remove_prefix(id_size + 2);
  }
  text = trimmed(text);
  if (!text.empty() && text != "[") all.push_back({std::string(graph), trace::valid_utf8(text)});
}

}  // namespace

std::vector<FailedGuard> failed_guards_in(std::string_view payload) {
  std::vector<FailedGuard> all;
  const json::Value list(payload.starts_with("[\n") ? payload : "");
  for (const json::Value::Child& one : list.children()) {
    add_failed_guard(json::to_text(one.second), all);
  }
  if (list.children().empty()) add_failed_guard(payload, all);
  return all;
}

trace::GraphBreak graph_break_in(std::string_view message) {
  constexpr std::string_view kPlace = "Graph break in user code at ";
  trace::GraphBreak found;
  if (message.starts_with(kPlace)) {
    const std::string_view place = before(message.substr(kPlace.size()), "\n");
    const std::size_t colon = place.rfind(':');
    found.file = trace::valid_utf8(place.substr(0, colon));
    found.line = static_cast<std::uint32_t>(json::to_integer(place.substr(colon + 1)).value_or(0));
    message = before(behind(message, "Reason: "), "\nUser code traceback");
  }
  std::string_view reason = title_of(message);
  if (reason.starts_with("Unsupported: ")) reason = behind(reason, ": ");
  found.reason = trace::valid_utf8(reason);
  return found;
}

void add_exception(std::string_view type, std::string_view message,
                   trace::Compilation& compilation) {
  if (type.starts_with("<class '")) type = before(type.substr(type.find_last_of(". ") + 1), "'>");
  if (type.starts_with('\'')) type.remove_prefix(1);
  const std::string_view title = title_of(message);
  const bool stops_the_job = type.starts_with("FailOn");
  compilation.hit_recompile_limit = stops_the_job || type.ends_with("LimitExceeded") ||
                                    mentions(title, "recompile limit exceeded") ||
                                    title.ends_with("_limit reached");
  if (compilation.hit_recompile_limit && !stops_the_job) return;
  std::string text = std::string(type) + ": " + std::string(title);
  // A back end's own error comes on the next line.
  if (title.ends_with("raised:")) text.append(" ").append(title_of(behind(message, "raised:")));
  compilation.failure = trace::valid_utf8(title.empty() ? type : text);
}

}  // namespace tracewick::readers::torch_trace
