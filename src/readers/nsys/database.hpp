#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "readers/json/stream.hpp"
#include "readers/nsys/library.hpp"
#include "trace/losses.hpp"
#include "trace/progress.hpp"

namespace tracewick::readers::nsys {

inline constexpr std::string_view kDatabaseMark{"SQLite format 3\0", 16};

/// A prepared statement, and the row that it stands on.
class Query {
 public:
  /// One that does not compile has no rows, and fails at each step.
  Query(sqlite::Connection* connection, const std::string& sql);

  /// Starts again, with this as its parameter.
  void restart(std::int64_t parameter);
  /// Returns SQLite's status.
  int step() { return library_->step(statement_.get()); }

  /// Nothing for a null, or for a value of another type.
  [[nodiscard]] std::optional<std::int64_t> integer(int column) const {
    sqlite::Value* const value = library_->column_value(statement_.get(), column);
    if (library_->value_type(value) > sqlite::Type::kFloat) return std::nullopt;
    return library_->value_int64(value);
  }
  /// A text or a blob, valid until the next step.
  [[nodiscard]] std::string_view bytes(int column) const {
    sqlite::Value* const value = library_->column_value(statement_.get(), column);
    const char* const start = library_->value_blob(value);
    if (start == nullptr) return {};
    return {start, static_cast<std::size_t>(library_->value_bytes(value))};
  }

 private:
  const sqlite::Library* library_ = &sqlite::library();
  std::unique_ptr<sqlite::Statement, int (*)(sqlite::Statement*)> statement_;
};

/// An SQLite file that may be damaged or hostile. Only stored columns of ordinary tables are read,
/// so nothing in its schema ever runs. Throws `json::BadInput`.
class Database {
 public:
  using Columns = std::vector<std::string_view>;

  /// Takes no lock, and writes nothing beside the file.
  explicit Database(const std::filesystem::path& file);
  /// Copies the stream to a file without a name.
  explicit Database(json::Stream& stream);

  [[nodiscard]] bool has(const std::string& table) const { return tables_.contains(table); }
  /// Visits each row that can be read. A missing table has none, and a missing column is null.
  void scan(const std::string& table, const Columns& columns,
            const std::function<void(const Query&)>& visit);
  /// Finds a row by its rowid, which follows the columns.
  Query lookup(const std::string& table, const Columns& columns) {
    return select(table, columns, "=");
  }
  [[nodiscard]] bool is_rowid(const std::string& table, const std::string& column) const;
  /// At once, without counting.
  std::uint64_t most_rows(const std::string& table);

  trace::Losses losses;
  trace::Progress* progress = nullptr;  ///< Advanced by a guess at the bytes of the rows read.

 private:
  void open(const std::string& path, std::string_view options);
  void read_schema();
  void show_progress();
  [[nodiscard]] Query select(const std::string& table, const Columns& columns,
                             std::string_view comparison) const;

  std::unique_ptr<sqlite::Connection, int (*)(sqlite::Connection*)> connection_{
      nullptr, sqlite::library().close_v2};
  std::set<std::string> tables_;
  std::uint64_t bytes_ = 0;
  std::uint64_t bytes_shown_ = 0;
};

}  // namespace tracewick::readers::nsys
