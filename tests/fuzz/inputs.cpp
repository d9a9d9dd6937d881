#include "inputs.hpp"

#include <algorithm>

#include "format/codec.hpp"

namespace tracewick::fuzz {
namespace {

constexpr std::size_t kMostFiles = 4;
constexpr std::size_t kMostChunks = 24;

/// Removes the text up to `separator`, and the separator.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

void append_typed(std::string_view record, std::string& file) {
  if (record.empty()) return;
  const auto type = static_cast<unsigned char>(record.front());
  file += format::bytes_of(format::make_tag(format::Form::kTyped, type));
  file += format::bytes_of(static_cast<format::Unit>(record.size() - 1));
  file += record.substr(1);
}

std::string expanded(std::string_view short_form) {
  std::string file(take_until(short_form, kMark));
  std::size_t chunks = 0;
  while (!short_form.empty() && chunks < kMostChunks) {
    const std::string_view piece = take_until(short_form, kMark);
    if (piece.starts_with('E')) return file;
    if (piece.starts_with('C')) {
      file.resize(format::chunk_offset(chunks));
      file += piece.substr(1);
      file.resize(format::chunk_offset(chunks++) + sizeof(format::ChunkHeader));
    } else if (piece.starts_with('T')) {
      append_typed(piece.substr(1), file);
    } else if (piece.starts_with('U')) {
      file += piece.substr(1);
    }
    if (file.size() % sizeof(format::Unit) != 0) file += '\0';
  }
  file.resize(format::chunk_offset(chunks));
  return file;
}

}  // namespace

std::vector<std::string> files_in(std::string_view input) {
  std::vector<std::string> files;
  do {
    const std::string_view file = take_until(input, kNextFile);
    const bool is_ours = file.starts_with({format::kMagic.data(), format::kMagic.size()});
    files.push_back(is_ours ? expanded(file) : std::string(file));
  } while (!input.empty() && files.size() < kMostFiles);
  return files;
}

}  // namespace tracewick::fuzz
