#include "readers/torch_trace/reasons.hpp"

#include <algorithm>

#include "readers/json/value.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::torch_trace {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

std::string_view before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

/// All of the text if the mark is not in it.
std::string_view behind(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == kNowhere ? text : text.substr(at + mark.size());
}

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \n") + 1);
  return text.substr(std::min(text.find_first_not_of(" \n"), text.size()));
}

/// Since torch 2.7 a message has a title, on the line above its explanation.
std::string_view title_of(std::string_view message) {
  if (!mentions(message, "\n  Explanation:")) return trimmed(before(trimmed(message), "\n"));
  const std::string_view above = before(message, "\n  Explanation:");
  return trimmed(above.substr(above.rfind('\n') + 1));
}

}  // namespace

std::string recompile_reason_in(std::string_view payload) {
  const json::Value list(payload.starts_with("[\n") ? payload : "");
  const std::string guard =
      list.children().empty() ? std::string(payload) : json::to_text(list.children()[0].second);
  std::string_view text = before(before(guard, "\n"), "  # ");
  const std::size_t id_size = text.find_first_not_of("0123456789/!");
  if (id_size != kNowhere && text.substr(id_size, 2) == ": ") text.remove_prefix(id_size + 2);
  return trimmed(text) == "[" ? "" : trace::valid_utf8(trimmed(text));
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
