#include "readers/nsys/database.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "readers/json/limits.hpp"
#include "readers/scratch_file.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::nsys {
namespace {

constexpr std::size_t kHeaderBytes = 100;
constexpr std::int64_t kLastRowid = std::numeric_limits<std::int64_t>::max() / 4;
/// No row takes less of a file. A damaged tree can lead to the same rows again and again.
constexpr std::uint64_t kLeastRowBytes = 4;
constexpr std::uint64_t kUsualRowBytes = 80;
constexpr std::uint64_t kRowsBetweenProgress = 4096;

/// The size that an SQLite file's header gives it.
std::uint64_t stated_bytes(std::string_view header) {
  if (header.size() < kHeaderBytes) return kHeaderBytes;
  const auto big_endian = [&](std::size_t at, std::size_t size) {
    std::uint64_t value = 0;
    for (const char byte : header.substr(at, size))
      value = (value << 8U) | static_cast<std::uint8_t>(byte);
    return value;
  };
  const std::uint64_t page_bytes = big_endian(16, 2);
  return (page_bytes == 1 ? 1U << 16U : page_bytes) * big_endian(28, 4);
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

Database::Database(const std::filesystem::path& file) {
  std::error_code error;
  bytes_ = std::filesystem::file_size(file, error);
  std::string header(kHeaderBytes, '\0');
  std::ifstream(file, std::ios::binary).read(header.data(), kHeaderBytes);
  if (bytes_ < stated_bytes(header)) losses.add("cut_off_files");
  open(std::filesystem::absolute(file, error), "immutable=1");
  read_schema();
}

Database::Database(json::Stream& stream) {
  constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
  constexpr std::size_t kJournalVersions = 18;
  const std::uint64_t stated = stated_bytes(stream.ahead(kHeaderBytes));
  const ScratchFile copy([this](const std::string& name) { open(name, "nolock=1"); });
  std::string piece(kPieceBytes, '\0');
  while (const std::size_t size = stream.read(piece.data(), piece.size())) {
    // So that SQLite does not look for a write-ahead log.
    if (bytes_ == 0) piece.replace(kJournalVersions, 2, "\x01\x01");
    copy.append({piece.data(), size});
    bytes_ += size;
  }
  if (bytes_ < stated) losses.add("cut_off_files");
  read_schema();
}

void Database::open(const std::string& path, std::string_view options) {
  std::string uri = "file:";
  for (const char letter : path) uri += fmt::format("%{:02X}", static_cast<std::uint8_t>(letter));
  uri += fmt::format("?{}", options);
  const sqlite::Library& library = sqlite::library();
  sqlite::Connection* opened = nullptr;
  const int flags = sqlite::kOpenReadOnly | sqlite::kOpenUri | sqlite::kOpenWithoutMutex;
  const int status = library.open_v2(uri.c_str(), &opened, flags, nullptr);
  connection_.reset(opened);
  if (status != sqlite::kOk)
    throw json::BadInput(library.errmsg(opened), "Check the path and its permissions");
  library.limit(opened, sqlite::kLimitOnLength, json::kMaxValueBytes);
}

void Database::read_schema() {
  // The last lets SQLite go on with a file that is cut off, or has a damaged entry in its schema.
  for (const char* const setting :
       {"trusted_schema = OFF", "cell_size_check = ON", "writable_schema = ON"}) {
    Query(connection_.get(), fmt::format("PRAGMA {}", setting)).step();
  }
  Query entries(connection_.get(),
                "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND "
                "sql LIKE 'CREATE TABLE%'");
  int status = 0;
  while ((status = entries.step()) == sqlite::kRow) tables_.emplace(entries.bytes(0));
  if (status == sqlite::kDone) return;
  if (!tables_.empty()) return losses.add("damaged_tables");
  throw json::BadInput(losses.count("cut_off_files") != 0
                           ? "the database is cut off before its list of tables"
                           : "the database's list of tables is damaged",
                       "Copy or export it again");
}

Query Database::select(const std::string& table, const Columns& columns,
                       std::string_view comparison) const {
  // This list leaves out the columns that are computed when read.
  Query listed(connection_.get(), fmt::format("PRAGMA table_info({})", table));
  std::set<std::string> stored;
  while (listed.step() == sqlite::kRow) stored.insert(trace::lower_case(listed.bytes(1)));
  if (!has(table) || stored.contains("_rowid_")) return {connection_.get(), ""};
  std::string sql = "SELECT ";
  for (const std::string_view column : columns)
    sql += stored.contains(trace::lower_case(column)) ? fmt::format("[{}], ", column) : "NULL, ";
  return {connection_.get(),
          sql + fmt::format("_rowid_ FROM {} NOT INDEXED WHERE _rowid_ {} ?", table, comparison)};
}

void Database::scan(const std::string& table, const Columns& columns,
                    const std::function<void(const Query&)>& visit) {
  if (!has(table)) return;
  Query query = select(table, columns, ">=");
  const auto rowid_column = static_cast<int>(columns.size());
  std::uint64_t rows_left = bytes_ / kLeastRowBytes;
  for (std::int64_t next = 0;;) {
    query.restart(next);
    int status = 0;
    for (; rows_left > 0 && (status = query.step()) == sqlite::kRow; --rows_left) {
      visit(query);
      if (rows_left % kRowsBetweenProgress == 0) show_progress();
      next = std::clamp(query.integer(rowid_column).value_or(0), next - 1, kLastRowid) + 1;
    }
    if (status == sqlite::kDone) return;
    losses.add("damaged_tables");
    if (rows_left == 0 || next > kLastRowid) return;
    next = first_readable(query, next).value_or(kLastRowid + 1);
    if (next > kLastRowid) return;
    --rows_left;
  }
}

void Database::show_progress() {
  const std::uint64_t bytes =
      std::min(kRowsBetweenProgress * kUsualRowBytes, bytes_ - bytes_shown_);
  bytes_shown_ += bytes;
  if (progress != nullptr) progress->advance(bytes);
}

bool Database::is_rowid(const std::string& table, const std::string& column) const {
  Query listed(connection_.get(), fmt::format("PRAGMA table_info({})", table));
  enum : std::uint8_t { kName = 1, kType = 2, kPlaceInKey = 5 };
  bool found = false;
  while (listed.step() == sqlite::kRow) {
    if (listed.integer(kPlaceInKey) == 0) continue;
    found = listed.bytes(kName) == column && trace::lower_case(listed.bytes(kType)) == "integer";
    if (!found) break;
  }
  return found;
}

std::uint64_t Database::most_rows(const std::string& table) {
  if (!has(table)) return 0;
  Query last(connection_.get(), fmt::format("SELECT max(_rowid_) FROM {}", table));
  if (last.step() != sqlite::kRow) return 0;
  return std::min<std::uint64_t>(last.integer(0).value_or(0), bytes_ / kLeastRowBytes);
}

}  // namespace tracewick::readers::nsys
