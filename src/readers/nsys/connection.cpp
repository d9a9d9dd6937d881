#include "readers/nsys/connection.hpp"

#include <fmt/format.h>

#include <new>
#include <span>
#include <utility>

#include "readers/json/limits.hpp"

namespace tracewick::readers::nsys {

Query::Query(sqlite::Connection* connection, const std::string& sql)
    : statement_(nullptr, library_->finalize) {
  sqlite::Statement* prepared = nullptr;
  library_->prepare_v2(connection, sql.c_str(), -1, &prepared, nullptr);
  statement_.reset(prepared);
}

void Query::restart(std::int64_t parameter) {
  if (!statement_) return;
  library_->reset(statement_.get());
  library_->bind_int64(statement_.get(), 1, parameter);
}

int Query::step() {
  const int status = library_->step(statement_.get());
  if (status != sqlite::kRow) return status;
  const int width = library_->column_count(statement_.get());
  row_.reset(width);
  for (int column = 0; column < width; ++column)
    row_.add(library_->column_value(statement_.get(), column));
  return status;
}

Connection::Connection(const std::string& path, std::string_view options) {
  std::string uri = "file:";
  for (const char letter : path) uri += fmt::format("%{:02X}", static_cast<std::uint8_t>(letter));
  uri += fmt::format("?{}", options);
  const sqlite::Library& library = sqlite::library();
  sqlite::Connection* opened = nullptr;
  const int flags = sqlite::kOpenReadOnly | sqlite::kOpenUri | sqlite::kOpenWithoutMutex;
  const int status = library.open_v2(uri.c_str(), &opened, flags, nullptr);
  handle_.reset(opened);
  if (status != sqlite::kOk)
    throw json::BadInput(library.errmsg(opened), "Check the path and its permissions");
  library.limit(opened, sqlite::kLimitOnLength, json::kMaxValueBytes);
  library.create_function(opened, "collect", -1, sqlite::kUtf8 | sqlite::kDirectOnly, &fetched_,
                          nullptr, collect, [](sqlite::Context* /*context*/) {});
  // `writable_schema` lets SQLite read a file that is cut off or has a damaged schema entry.
  for (const char* const setting :
       {"trusted_schema = OFF", "cell_size_check = ON", "writable_schema = ON"}) {
    query(fmt::format("PRAGMA {}", setting)).step();
  }
}

Query Connection::range_query(std::string_view table, std::string_view columns) const {
  return query(fmt::format(
      "SELECT collect({}) FROM {} NOT INDEXED WHERE _rowid_ >= ?1 AND _rowid_ < ?1 + {}", columns,
      table, kRangeRows));
}

const Rows* Connection::fetch(Query& range, std::size_t width, std::int64_t first) {
  fetched_.reset(width);
  range.restart(first);
  return range.step() == sqlite::kRow ? &fetched_ : nullptr;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the library.
void Connection::collect(sqlite::Context* context, int count, sqlite::Value** values) noexcept {
  constexpr std::size_t kMostTextBytes = std::size_t{16} << 20U;
  static const sqlite::Library& library = sqlite::library();
  Rows& rows = *static_cast<Rows*>(library.user_data(context));
  // A damaged B-tree can return the same rows again and again.
  if (std::cmp_greater_equal(rows.cells(), kRangeRows * count) ||
      rows.text_bytes() > kMostTextBytes)
    return library.result_error_code(context, sqlite::kTooBig);
  try {
    for (sqlite::Value* const value : std::span(values, count)) rows.add(value);
  } catch (const std::bad_alloc&) {
    library.result_error_code(context, sqlite::kTooBig);
  }
}

}  // namespace tracewick::readers::nsys
