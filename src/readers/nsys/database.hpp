#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "readers/json/stream.hpp"
#include "readers/nsys/connection.hpp"
#include "trace/losses.hpp"
#include "trace/progress.hpp"

namespace tracewick::readers::nsys {

inline constexpr std::string_view kDatabaseMark{"SQLite format 3\0", 16};

/// An SQLite file that may be damaged or hostile. Only stored columns of ordinary tables are read,
/// so nothing in its schema ever runs. Throws `json::BadInput`.
class Database {
 public:
  using Columns = std::vector<std::string_view>;
  using Visit = std::function<void(const Row&)>;

  /// Takes no lock, and writes nothing beside the file.
  explicit Database(const std::filesystem::path& file, unsigned threads = 1);
  /// Copies the stream to a file without a name.
  explicit Database(json::Stream& stream, unsigned threads = 1);

  [[nodiscard]] bool has(const std::string& table) const { return tables_.contains(table); }
  /// Visits each row that can be read, in order and one at a time, though not always on this
  /// thread. A missing table has none, and a missing column is null. The rowid follows the columns.
  void scan(const std::string& table, const Columns& columns, const Visit& visit);
  /// A query that finds a row by its rowid. The rowid is returned as an extra, last column.
  Query lookup(const std::string& table, const Columns& columns) {
    return select(table, stored(table, columns), "=");
  }
  [[nodiscard]] bool is_rowid(const std::string& table, const std::string& column) const;
  /// An upper bound on the number of rows. It uses the largest rowid, so it needs no scan.
  std::uint64_t most_rows(const std::string& table);

  trace::Losses losses;
  trace::Progress* progress = nullptr;  ///< Advanced by an estimate of the bytes read.

 private:
  void open(const std::string& path, std::string_view options, unsigned threads);
  void read_schema();
  /// False if a column, which may be a computed one, has taken the name `_rowid_`.
  [[nodiscard]] bool has_rowid(const std::string& table) const;
  void show_progress(std::uint64_t rows);
  [[nodiscard]] Query query(const std::string& sql) const {
    return connections_.front().query(sql);
  }
  /// The columns as SELECT takes them, or nothing if the table cannot be read safely.
  [[nodiscard]] std::string stored(const std::string& table, const Columns& columns) const;
  [[nodiscard]] Query select(const std::string& table, const std::string& columns,
                             std::string_view comparison) const;
  /// Reads ranges of rowids on all threads, up to the first that fails. Returns the next rowid.
  std::int64_t scan_ranges(const std::string& table, const Columns& columns, const Visit& visit);
  /// Reads the rows from rowid `next` on, one at a time, and skips any damaged ones.
  void scan_from(std::int64_t next, const std::string& table, const Columns& columns,
                 const Visit& visit);

  /// The first connection is for single rows, which a visitor may look up. Each thread of
  /// `scan_ranges` has one of the others.
  std::deque<Connection> connections_;
  std::set<std::string> tables_;
  std::uint64_t bytes_ = 0;
  std::uint64_t bytes_shown_ = 0;
};

}  // namespace tracewick::readers::nsys
