#pragma once

#include <filesystem>
#include <string>

#include "trace/error.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

/// A file that could not be read, and is missing from the result.
struct UnreadableRow {
  std::string file;
  std::string error;  ///< The cause and the fix.
  TRACEWICK_FIELDS(file, error)
};

inline UnreadableRow unreadable_row(const std::filesystem::path& file,
                                    const trace::FileError& error) {
  const std::string message = error.what();
  const std::string start = trace::valid_utf8(file.string()) + ": ";
  return {file.string(), message.starts_with(start) ? message.substr(start.size()) : message};
}

/// Throws the row's `FileError` again, with `remark` after the cause.
[[noreturn]] inline void refuse_unreadable(const UnreadableRow& row,
                                           const std::string& remark = "") {
  const std::size_t fix = row.error.rfind(". ") + 2;
  throw trace::FileError(row.file, row.error.substr(0, fix - 2) + remark,
                         row.error.substr(fix, row.error.size() - fix - 1));
}

}  // namespace tracewick::analysis
