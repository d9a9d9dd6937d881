#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/table.hpp"

namespace tracewick::writers::arrow {

/// In Arrow's words: bool, int64, float64 and large_utf8.
using Type = trace::ColumnType;
using Field = trace::Column;
using Fields = std::vector<Field>;

/// Values in Arrow's layout, so that a consumer reads these very buffers.
class Column {
 public:
  Column(Type type, std::size_t expected_rows);

  // The value must be of the column's type.
  void add(bool value) {
    if (size_ % 8 == 0) bytes_.push_back(0);
    if (value) bytes_.back() = static_cast<char>(bytes_.back() | (1 << (size_ % 8)));
    ++size_;
  }
  void add(std::integral auto value) { add_word(static_cast<std::int64_t>(value)); }
  void add(double value) { add_word(std::bit_cast<std::int64_t>(value)); }
  void add(std::string_view text) { add_word(std::ssize(bytes_.append(text))); }
  void add(const char*) = delete;  // It would be taken for a bool.
  template <typename Held>
  void add(const std::optional<Held>& value) {
    value ? add(*value) : add_null();
  }
  /// Throws `std::logic_error` if it is not of the column's type.
  void add_cell(const trace::Cell& cell);
  void add_null() {
    if (validity_.size() <= size_ / 8) validity_.resize((size_ / 4) + 1, 0xFF);
    validity_[size_ / 8] &= ~(1U << (size_ % 8));
    ++nulls_;
    if (type_ == Type::kBool) return add(false);
    add_word(type_ == Type::kText ? words_.back() : 0);
  }
  template <typename Item, typename Getter>
  [[gnu::flatten]] void add_each(std::span<const Item> items, const Getter& get) {
    for (const Item& item : items) add(std::invoke(get, item));
  }

  /// Call after the last value.
  void finish();

  /// Text points into the column.
  [[nodiscard]] trace::Cell operator[](std::size_t row) const;
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t nulls() const { return nulls_; }
  [[nodiscard]] std::size_t text_bytes() const { return bytes_.size(); }
  /// In the order that Arrow gives them for the type.
  [[nodiscard]] std::vector<const void*> buffers() const;

 private:
  void add_word(std::int64_t word) {
    words_.push_back(word);
    ++size_;
  }

  Type type_;
  std::size_t size_ = 0;
  std::size_t nulls_ = 0;
  std::vector<std::uint8_t> validity_;  // Until `finish`, it reaches only to the last null.
  std::vector<std::int64_t> words_;     // Numbers, or the offsets of texts.
  std::string bytes_;                   // Text, or a bit for each bool.
};

using Batch = std::vector<Column>;
/// Finished, and kept alive by whoever still reads it.
using SharedBatch = std::shared_ptr<const Batch>;
using BatchSink = std::function<void(SharedBatch)>;

Batch empty_batch(const Fields& fields, std::size_t expected_rows);
SharedBatch finished(Batch batch);

/// Gathers rows into batches of a bounded size. Call `flush` after the last row.
class BatchWriter {
 public:
  static constexpr std::size_t kRows = 16384;

  BatchWriter(const Fields& fields, const BatchSink& sink)
      : fields_(fields), sink_(sink), batch_(empty_batch(fields, 0)) {}

  /// `Row` must be the type that the fields came from.
  template <trace::HasFields Row>
  void add(const Row& row) {
    auto column = batch_.begin();
    trace::for_each_column(
        row, [&column](const auto& field) { (column++)->add(trace::plain_value(field)); });
    if (batch_.front().size() % kRowsPerCheck == 0) flush_if_full();
  }
  /// Adds a row for each item. `list_columns(column)` calls `column(name, getter)` for each field.
  /// Filling one column at a time is much faster, since a wide row's buffers evict each other from
  /// the cache.
  template <typename Item>
  void add_each(std::span<const Item> items, const auto& list_columns) {
    for (std::size_t at = 0; at < items.size(); at += kRowsPerCheck) {
      const std::span<const Item> some =
          items.subspan(at, std::min(kRowsPerCheck, items.size() - at));
      auto column = batch_.begin();
      list_columns(
          [&](const char* /*name*/, const auto& getter) { (column++)->add_each(some, getter); });
      flush_if_full();
    }
  }
  void flush();

 private:
  static constexpr std::size_t kRowsPerCheck = 256;
  void flush_if_full();

  const Fields& fields_;
  const BatchSink& sink_;
  Batch batch_;
};

/// Rows that are made only when they are asked for.
struct Table {
  std::string name;
  Fields fields;
  /// Repeatable, and safe to call from several threads at once. The sink may throw to stop it.
  std::function<void(const BatchSink&)> scan;
};

/// Converts the whole table to one batch.
SharedBatch batch_of(const trace::Table& table);

/// Null if the table has no rows.
SharedBatch first_batch(const Table& table);

}  // namespace tracewick::writers::arrow
