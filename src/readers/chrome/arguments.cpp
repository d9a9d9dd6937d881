#include "readers/chrome/arguments.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "readers/json/scalars.hpp"

namespace tracewick::readers::chrome {
namespace {

/// The budget of one name, so that events with ever new values leave room for the other names.
constexpr std::size_t kMaxBytesOfName = imported::kMostArgumentBytes / 4;

std::string todays_spelling(std::string key) {
  if (key == "Input dims") return std::string(trace::argument::kInputDims);
  if (key == "Input Type") return std::string(trace::argument::kInputTypes);
  return key;
}

trace::Argument argument_of(std::string_view key, std::string_view value) {
  trace::Argument argument{.key = todays_spelling(json::to_text(key))};
  // Kineto writes `inf` and other words without quotes. They stay text.
  std::optional<std::string> literal =
      json::is_string(value) ? std::nullopt : json::compacted(value);
  argument.type = literal ? trace::Argument::Type::kLiteral : trace::Argument::Type::kText;
  argument.value = literal ? std::move(*literal) : json::to_text(value);
  return argument;
}

/// Reads an argument that only our exports have. src/writers/README.md defines them.
bool read_own_argument(std::string_view key, std::string_view value, Meaning& meaning) {
  if (key == "open") {
    meaning.flags |= trace::flag::kOpen;
  } else if (key == "clipped") {
    meaning.flags |= trace::flag::kClipped;
  } else if (key == "inherited") {
    meaning.flags |= trace::flag::kInherited;
  } else if (key == "continued") {
    meaning.flags |= trace::flag::kContinued;
  } else if (key == "home_tid") {
    meaning.home_tid = json::to_integer(value);
  } else if (key == "synthetic") {
    meaning.is_synthetic = true;
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool ArgumentCache::has_room(trace::NameId name) {
  if (name >= bytes_by_name_.size()) bytes_by_name_.resize(name + 1);
  if (bytes_ < imported::kMostArgumentBytes && bytes_by_name_[name] < kMaxBytesOfName) return true;
  draft_.losses.add("arguments_dropped");
  return false;
}

trace::DetailId ArgumentCache::intern(trace::Arguments arguments, trace::NameId name) {
  arguments.shrink_to_fit();
  const std::size_t bytes = imported::bytes_of(arguments);
  bytes_ += bytes;
  bytes_by_name_[name] += bytes;
  return draft_.details.intern(std::move(arguments));
}

const Meaning& ArgumentCache::decode(const Event& event, trace::NameId name) {
  const bool keep = has_room(name);
  Meaning meaning;
  trace::Arguments arguments;
  json::Cursor cursor = tokenizer_.tokens(event.args);
  cursor.members([&](std::string_view key) {
    const std::string_view value = cursor.value();
    if (is_bookkeeping(key, value)) return;
    if (!draft_.stated.empty() && read_own_argument(key, value, meaning)) return;
    if (key == "rank") meaning.rank = json::to_integer(value);
    // IBM's AIU gives its events no category, but five readings of the device's clock.
    if (key == "TS5") meaning.on_device = true;
    if (keep) arguments.push_back(argument_of(key, value));
  });
  if (!keep) return unkept_ = meaning;
  meaning.detail = intern(std::move(arguments), name);
  return known_.insert(event.args_hash, meaning);
}

trace::DetailId ArgumentCache::joined(trace::DetailId begin, trace::DetailId end,
                                      trace::NameId name) {
  if (begin == trace::kNoDetail) return end;
  if (end == trace::kNoDetail || end == begin) return begin;
  const json::Hash pair = json::mix(begin, end);
  if (const Meaning* const known = known_.find(pair)) return known->detail;
  if (!has_room(name)) return begin;
  trace::Arguments arguments = draft_.details[begin];
  std::set<std::string_view> replaced;
  for (const trace::Argument& argument : draft_.details[end]) replaced.insert(argument.key);
  std::erase_if(arguments,
                [&](const trace::Argument& argument) { return replaced.contains(argument.key); });
  arguments.insert(arguments.end(), draft_.details[end].begin(), draft_.details[end].end());
  return known_.insert(pair, {.detail = intern(std::move(arguments), name)}).detail;
}

}  // namespace tracewick::readers::chrome
