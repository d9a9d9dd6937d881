#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "readers/nsys/rows.hpp"

namespace tracewick::readers::nsys {

/// A prepared statement, and the row that it stands on.
class Query {
 public:
  /// A statement that does not compile has no rows, and fails at each step.
  Query(sqlite::Connection* connection, const std::string& sql);

  /// Rewinds the statement and binds its one parameter.
  void restart(std::int64_t parameter);
  /// Returns SQLite's status.
  int step();
  /// Valid until the next step.
  [[nodiscard]] Row row() const { return row_[0]; }

 private:
  const sqlite::Library* library_ = &sqlite::library();
  std::unique_ptr<sqlite::Statement, int (*)(sqlite::Statement*)> statement_;
  Rows row_;
};

/// A read-only connection that trusts no schema, for one thread at a time. Throws `json::BadInput`.
class Connection {
 public:
  /// How many rowids one call of `fetch` covers. Their cells fit in a core's own cache.
  static constexpr std::int64_t kRangeRows = 2048;

  /// `options` are those of SQLite's URIs.
  Connection(const std::string& path, std::string_view options);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  Connection(Connection&&) = delete;
  Connection& operator=(Connection&&) = delete;
  ~Connection() = default;

  [[nodiscard]] Query query(const std::string& sql) const { return {handle_.get(), sql}; }
  /// `columns` is a list as SELECT takes it.
  [[nodiscard]] Query range_query(std::string_view table, std::string_view columns) const;
  /// Runs a `range_query` from the rowid `first`. Null if that range is damaged or huge.
  const Rows* fetch(Query& range, std::size_t width, std::int64_t first);

 private:
  /// An SQL aggregate that copies each row to `fetched_`. This takes half the time of stepping.
  static void collect(sqlite::Context* context, int count, sqlite::Value** values) noexcept;

  std::unique_ptr<sqlite::Connection, int (*)(sqlite::Connection*)> handle_{
      nullptr, sqlite::library().close_v2};
  Rows fetched_;
};

}  // namespace tracewick::readers::nsys
