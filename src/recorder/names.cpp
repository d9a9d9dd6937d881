#include "recorder/names.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "format/codec.hpp"
#include "recorder/allowance.hpp"

namespace tracewick::recorder {
namespace {

using format::Category;

constexpr std::size_t kMostNameBytes = std::size_t{128} << 20U;
constexpr std::size_t kNameBytesBetweenChecks = std::size_t{256} << 10U;
/// What the hash table and malloc add to each entry.
constexpr std::size_t kNameOverhead = 64;

bool glob_matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

/// Whether `pattern` matches some run of whole components of `file`.
bool matches_path(const std::string& pattern, const std::string& file) {
  const std::string anchored = pattern.starts_with('/') ? "/" + pattern : "*/" + pattern;
  return glob_matches(anchored + "/*", "/" + file + "/");
}

bool matches(const std::string& pattern, const tw_name& name) {
  if (glob_matches(pattern, std::string(name.text))) return true;
  if (name.file.empty()) return false;
  const std::string file(name.file);
  std::string module = pattern;
  std::ranges::replace(module, '.', '/');
  return matches_path(pattern, file) || matches_path(module, file) ||
         matches_path(module + ".py", file);
}

}  // namespace

trace::Meaning work_out_meaning(tw_name& name) {
  trace::Meaning meaning;
  switch (name.category) {
    case Category::kPythonCall:
    case Category::kCCall:
      meaning = trace::spellings::meaning_of_function(name.text, name.file);
      break;
    case Category::kOperator:
      meaning.role = trace::spellings::role_of_operator(name.text);
      break;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      meaning.role = trace::spellings::role_of_api_call(name.text);
      break;
    case Category::kDataWait:
      meaning.role = trace::spellings::role_of_data_wait(name.text);
      break;
    case Category::kKernel:
      meaning.role = trace::spellings::role_of_kernel(name.text);
      break;
    case Category::kCounter:
      meaning.role = trace::spellings::role_of_counter(name.text);
      break;
    default:
      break;
  }
  name.meaning.store(
      (static_cast<unsigned>(meaning.role) << 8U) | (static_cast<unsigned>(meaning.origin) + 1),
      std::memory_order_relaxed);
  return meaning;
}

tw_name& NameTable::intern(Category category, std::string_view text, std::string_view file,
                           std::uint32_t line) {
  const bool truncated = std::max(text.size(), file.size()) > format::kMaxTextBytes;
  text = text.substr(0, format::kMaxTextBytes);
  file = file.substr(0, format::kMaxTextBytes);
  const format::Name fields{0, line, static_cast<std::uint16_t>(text.size()), category};
  std::string key;
  key.reserve(text.size() + file.size() + sizeof fields);
  key.append(text).append(file).append(format::bytes_of(fields));

  if (!has_room() && !names_.contains(key)) return overflow_;
  const auto [entry, added] = names_.try_emplace(std::move(key));
  tw_name& name = entry->second;
  if (added) {
    const std::string_view stored = entry->first;
    bytes_ += stored.size() + sizeof *entry + kNameOverhead;
    name.category = category;
    name.truncated = truncated;
    name.line = line;
    name.text = stored.substr(0, text.size());
    name.file = stored.substr(text.size(), file.size());
  }
  return name;
}

bool NameTable::has_room() {
  if (bytes_ >= bytes_allowed_ && bytes_ < kMostNameBytes) {
    bytes_allowed_ = std::min({bytes_ + kNameBytesBetweenChecks, kMostNameBytes, memory_allowed()});
  }
  return bytes_ < bytes_allowed_;
}

bool NameFilter::mutes(const tw_name& name) const {
  const auto matched = [&name](const std::string& pattern) { return matches(pattern, name); };
  switch (name.category) {
    case Category::kPythonCall:
      if (!include.empty() && std::ranges::none_of(include, matched)) return true;
      [[fallthrough]];
    case Category::kCCall:
    case Category::kOperator:
      return std::ranges::any_of(exclude, matched);
    default:
      return false;
  }
}

}  // namespace tracewick::recorder
