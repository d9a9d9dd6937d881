#include "readers/nsys/database.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <limits>

#include "readers/json/limits.hpp"
#include "trace/parallel.hpp"
#include "trace/scratch_file.hpp"
#include "trace/text.hpp"
#include "trace/turns.hpp"

namespace tracewick::readers::nsys {
namespace {

constexpr std::size_t kHeaderBytes = 100;
constexpr std::int64_t kLastRowid = std::numeric_limits<std::int64_t>::max() / 4;
/// The smallest size of a row. It bounds a scan, since a damaged B-tree can repeat rows for ever.
constexpr std::uint64_t kLeastRowBytes = 4;
constexpr std::uint64_t kUsualRowBytes = 80;
constexpr std::uint64_t kRowsBetweenProgress = 4096;
/// Rows are visited one at a time, so more threads than this would only wait.
constexpr unsigned kMostThreads = 4;

/// The file size that an SQLite header states.
std::uint64_t stated_bytes(std::string_view header) {
  if (header.size() < kHeaderBytes) return kHeaderBytes;
  const auto big_endian = [&](std::size_t at, std::size_t size) {
    std::uint64_t value = 0;
    for (const char byte : header.substr(at, size))
      value = (value << 8U) | static_cast<std::uint8_t>(byte);
    return value;
  };
  constexpr std::size_t kPageSizeOffset = 16;
  constexpr std::size_t kPageCountOffset = 28;
  const std::uint64_t page_bytes = big_endian(kPageSizeOffset, 2);
  return (page_bytes == 1 ? 1U << 16U : page_bytes) * big_endian(kPageCountOffset, 4);
}

/// The first rowid after `damaged` from which reading works again, if there is one.
std::optional<std::int64_t> first_readable(Query& query, std::int64_t damaged) {
  const auto works = [&](std::int64_t from) {
    query.restart(from);
    const int status = query.step();
    return status == sqlite::kRow || status == sqlite::kDone;
  };
  std::int64_t stride = 1;
  for (; !works(damaged + stride); stride *= 2) {
    damaged += stride;
    if (damaged > kLastRowid) return std::nullopt;
  }
  while (stride > 1) {
    stride /= 2;
    if (!works(damaged + stride)) damaged += stride;
  }
  return damaged + 1;
}

}  // namespace

Database::Database(const std::filesystem::path& file, unsigned threads) {
  std::error_code error;
  bytes_ = std::filesystem::file_size(file, error);
  std::string header(kHeaderBytes, '\0');
  std::ifstream(file, std::ios::binary).read(header.data(), kHeaderBytes);
  if (bytes_ < stated_bytes(header)) losses.add("cut_off_files");
  open(std::filesystem::absolute(file, error), "immutable=1", threads);
  read_schema();
}

Database::Database(json::Stream& stream, unsigned threads) {
  constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
  constexpr std::size_t kJournalVersions = 18;
  const std::uint64_t stated = stated_bytes(stream.ahead(kHeaderBytes));
  const trace::ScratchFile copy("unpack a database here",
                                [&](const std::string& name) { open(name, "nolock=1", threads); });
  std::string piece(kPieceBytes, '\0');
  while (const std::size_t size = stream.read(piece.data(), piece.size())) {
    // Mark the copy as using a rollback journal, so that SQLite looks for no write-ahead log.
    if (bytes_ == 0) piece.replace(kJournalVersions, 2, "\x01\x01");
    copy.write(std::as_bytes(std::span(piece).first(size)), bytes_);
    bytes_ += size;
  }
  if (bytes_ < stated) losses.add("cut_off_files");
  read_schema();
}

void Database::open(const std::string& path, std::string_view options, unsigned threads) {
  while (connections_.size() <= std::clamp(threads, 1U, kMostThreads))
    connections_.emplace_back(path, options);
}

void Database::read_schema() {
  Query entries = query(
      "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND "
      "sql LIKE 'CREATE TABLE%'");
  int status = 0;
  while ((status = entries.step()) == sqlite::kRow) tables_.emplace(entries.row().bytes(0));
  if (status == sqlite::kDone) return;
  if (!tables_.empty()) return losses.add("damaged_tables");
  throw json::BadInput(losses.count("cut_off_files") != 0
                           ? "the database is cut off before its list of tables"
                           : "the database's list of tables is damaged",
                       "Copy or export it again");
}

bool Database::has_rowid(const std::string& table) const {
  if (!has(table)) return false;
  Query listed = query(fmt::format("PRAGMA table_xinfo({})", table));
  while (listed.step() == sqlite::kRow) {
    if (trace::lower_case(listed.row().bytes(1)) == "_rowid_") return false;
  }
  return true;
}

std::string Database::stored(const std::string& table, const Columns& columns) const {
  // This list leaves out the columns that are computed when read.
  Query listed = query(fmt::format("PRAGMA table_info({})", table));
  std::set<std::string> names;
  while (listed.step() == sqlite::kRow) names.insert(trace::lower_case(listed.row().bytes(1)));
  if (!has_rowid(table)) return "";
  std::string list;
  for (const std::string_view column : columns) {
    if (!list.empty()) list += ", ";
    list += names.contains(trace::lower_case(column)) ? fmt::format("[{}]", column) : "NULL";
  }
  return list;
}

Query Database::select(const std::string& table, const std::string& columns,
                       std::string_view comparison) const {
  if (columns.empty()) return query("");
  return query(fmt::format("SELECT {}, _rowid_ FROM {} NOT INDEXED WHERE _rowid_ {} ?", columns,
                           table, comparison));
}

void Database::scan(const std::string& table, const Columns& columns, const Visit& visit) {
  if (has(table)) scan_from(scan_ranges(table, columns, visit), table, columns, visit);
}

std::int64_t Database::scan_ranges(const std::string& table, const Columns& columns,
                                   const Visit& visit) {
  const std::string list = stored(table, columns);
  const std::uint64_t ranges = list.empty() ? 0 : most_rows(table) / Connection::kRangeRows;
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<bool> stopping = false;
  trace::Turns turns;
  std::int64_t next = 0;
  std::exception_ptr failure;
  const auto work = [&](std::size_t thread) {
    Connection& connection = connections_[thread + 1];
    Query in_range = connection.range_query(table, list + ", _rowid_");
    for (std::uint64_t range = 0; !stopping && (range = taken++) < ranges;) {
      const auto first = static_cast<std::int64_t>(range) * Connection::kRangeRows;
      const Rows* const rows = connection.fetch(in_range, columns.size() + 1, first);
      turns.wait_for(range);
      if (rows == nullptr) stopping = true;
      try {
        if (!stopping) {
          for (std::size_t at = 0, size = rows->size(); at < size; ++at) visit((*rows)[at]);
          show_progress(rows->size());
          next = first + Connection::kRangeRows;
        }
      } catch (...) {
        failure = std::current_exception();
        stopping = true;
      }
      turns.pass();
    }
  };
  const auto threads =
      static_cast<unsigned>(std::min<std::uint64_t>(connections_.size() - 1, ranges));
  trace::parallel_for(threads, threads, work);
  if (failure) std::rethrow_exception(failure);
  return next;
}

void Database::scan_from(std::int64_t next, const std::string& table, const Columns& columns,
                         const Visit& visit) {
  Query rest = select(table, stored(table, columns), ">=");
  const auto rowid_column = static_cast<int>(columns.size());
  std::uint64_t rows_left = bytes_ / kLeastRowBytes;
  for (;;) {
    rest.restart(next);
    int status = 0;
    for (; rows_left > 0 && (status = rest.step()) == sqlite::kRow; --rows_left) {
      visit(rest.row());
      if (rows_left % kRowsBetweenProgress == 0) show_progress(kRowsBetweenProgress);
      next = std::clamp(rest.row().integer(rowid_column).value_or(0), next - 1, kLastRowid) + 1;
    }
    if (status == sqlite::kDone) return;
    losses.add("damaged_tables");
    if (rows_left == 0 || next > kLastRowid) return;
    next = first_readable(rest, next).value_or(kLastRowid + 1);
    if (next > kLastRowid) return;
    --rows_left;
  }
}

void Database::show_progress(std::uint64_t rows) {
  const std::uint64_t bytes = std::min(rows * kUsualRowBytes, bytes_ - bytes_shown_);
  bytes_shown_ += bytes;
  if (progress != nullptr) progress->advance(bytes);
}

bool Database::is_rowid(const std::string& table, const std::string& column) const {
  Query listed = query(fmt::format("PRAGMA table_info({})", table));
  enum : std::uint8_t { kName = 1, kType = 2, kPlaceInKey = 5 };
  bool found = false;
  while (listed.step() == sqlite::kRow) {
    if (listed.row().integer(kPlaceInKey) == 0) continue;
    found = listed.row().bytes(kName) == column &&
            trace::lower_case(listed.row().bytes(kType)) == "integer";
    if (!found) break;
  }
  return found;
}

std::uint64_t Database::most_rows(const std::string& table) {
  if (!has_rowid(table)) return 0;
  Query last = query(fmt::format("SELECT max(_rowid_) FROM {}", table));
  if (last.step() != sqlite::kRow) return 0;
  return std::min<std::uint64_t>(last.row().integer(0).value_or(0), bytes_ / kLeastRowBytes);
}

}  // namespace tracewick::readers::nsys
