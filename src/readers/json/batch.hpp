#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "readers/json/cursor.hpp"
#include "readers/json/limits.hpp"

namespace tracewick::readers::json {

/// One thread's parsed records. They may refer to the text until `clear`.
class Records {
 public:
  Records() = default;
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  Records(Records&&) = delete;
  Records& operator=(Records&&) = delete;
  virtual ~Records() = default;

  /// Adds the object at the cursor as one record, even if the cursor fails. It must change nothing
  /// else, since it runs on several threads, and on text that may turn out not to be records.
  virtual void parse(Cursor& cursor) = 0;
  virtual void drop_last() = 0;
  virtual void clear() = 0;
  /// Hands the records on. Batches come one at a time, in the order of the file.
  virtual void commit() = 0;
};

struct BatchResult {
  std::size_t consumed = 0;  ///< The rest begins with an unfinished record, or follows the array.
  bool array_closed = false;
  std::uint64_t mended = 0;
  std::uint64_t dropped = 0;
  std::optional<BadInput> error;
};

/// Parses a stretch of an array of objects, and mends or drops those with damaged strings.
class BatchParser {
 public:
  explicit BatchParser(Records& records) : records_(records) {}

  /// `text` starts where a record may, at `offset` in the document. `is_last` if nothing follows.
  BatchResult parse(std::string_view text, std::uint64_t offset, bool is_last);

 private:
  void parse_sound_records();
  bool parse_next_with_care();
  bool parse_damaged(std::size_t wrong_at);
  bool accept(std::string_view record, std::size_t size_in_text);
  [[nodiscard]] std::uint64_t place() const { return offset_ + result_.consumed; }

  Records& records_;
  Tokenizer tokenizer_;
  std::deque<std::string> mended_texts_;
  std::string_view text_;
  std::uint64_t offset_ = 0;
  bool is_last_ = false;
  BatchResult result_;
  std::size_t wrong_at_ = 0;  ///< In the record that `accept` refused.
};

}  // namespace tracewick::readers::json
