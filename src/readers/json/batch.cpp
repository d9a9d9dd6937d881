#include "readers/json/batch.hpp"

#include <algorithm>
#include <utility>

#include "readers/json/mend.hpp"
#include "readers/json/stream.hpp"

namespace tracewick::readers::json {

using Outcome = Extent::Outcome;

BatchResult BatchParser::parse(std::string_view text, std::uint64_t offset, bool is_last) {
  records_.clear();
  mended_texts_.clear();
  // A crash can leave zeros where the end of the file should be.
  text_ = is_last ? text.substr(0, text.find_last_not_of('\0') + 1) : text;
  offset_ = offset;
  is_last_ = is_last;
  result_ = {};
  parse_sound_records();
  try {
    while (parse_next_with_care()) {
    }
  } catch (const BadInput& error) {
    result_.error = error;
  }
  return std::move(result_);
}

/// The fast path. It leaves anything unusual, such as the last record, to `parse_next_with_care`.
void BatchParser::parse_sound_records() {
  Cursor cursor = tokenizer_.tokens(text_);
  while (cursor.peek() == '{') {
    records_.parse(cursor);
    if (!cursor.take(',') || (!cursor.at_end() && cursor.peek() != '{')) {
      return records_.drop_last();
    }
    result_.consumed = cursor.offset();
  }
}

/// Returns whether there may be more to parse.
bool BatchParser::parse_next_with_care() {
  result_.consumed = skip_space(text_, result_.consumed);
  const std::string_view rest = text_.substr(result_.consumed);
  if (rest.empty()) return false;
  if (rest.front() == ']') {
    ++result_.consumed;
    result_.array_closed = true;
    return false;
  }
  if (rest.front() != '{') throw bad_syntax(place(), expected_but_found("an event", rest));

  const Extent extent = measure_record(rest);
  if (extent.outcome == Outcome::kTooDeep) throw too_deep(place() + extent.size);
  // Only the next batch can tell how this record ends.
  if (!is_last_ && skip_space(rest, extent.size) == rest.size()) return false;
  if (extent.outcome != Outcome::kClosed) return parse_damaged(extent.size);
  return accept(rest.substr(0, extent.size), extent.size) || parse_damaged(wrong_at_);
}

bool BatchParser::parse_damaged(std::size_t wrong_at) {
  const std::string_view rest = text_.substr(result_.consumed);
  Mended mended = mend_record(rest);
  if (!is_last_ && skip_space(rest, mended.extent.size) == rest.size()) return false;
  if (mended.extent.outcome == Outcome::kClosed && mended.changed &&
      accept(mended_texts_.emplace_back(std::move(mended.text)), mended.extent.size)) {
    ++result_.mended;
    return true;
  }
  if (mended.extent.outcome != Outcome::kCutOff && !mended.changed) {
    if (mended.extent.outcome != Outcome::kClosed) {
      wrong_at = std::min(wrong_at, mended.extent.size - 1);
    }
    throw bad_syntax(place() + wrong_at, expected_but_found("valid JSON", rest.substr(wrong_at)));
  }
  const std::size_t border = next_record_border(rest);
  if (border == kNowhere && !is_last_) return false;
  ++result_.dropped;
  result_.consumed += std::min(border, rest.size());
  return true;
}

/// Consumes the record and its comma, if the record is valid and so is what follows it.
bool BatchParser::accept(std::string_view record, std::size_t size_in_text) {
  const std::size_t next = skip_space(text_, result_.consumed + size_in_text);
  const bool has_comma = next < text_.size() && text_[next] == ',';
  wrong_at_ = next - result_.consumed;
  if (next < text_.size() && !has_comma && text_[next] != ']') return false;
  if (has_comma) {
    const std::size_t following = skip_space(text_, next + 1);
    wrong_at_ = following - result_.consumed;
    if (following < text_.size() && text_[following] != '{' && text_[following] != ']')
      return false;
  }
  Cursor cursor = tokenizer_.tokens(record);
  records_.parse(cursor);
  if (cursor.nested_too_deep()) throw too_deep(place() + cursor.offset());
  if (cursor.failed() || !cursor.at_end()) {
    wrong_at_ = cursor.offset();
    records_.drop_last();
    return false;
  }
  result_.consumed = has_comma ? next + 1 : next;
  return true;
}

}  // namespace tracewick::readers::json
