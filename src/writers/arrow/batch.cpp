#include "writers/arrow/batch.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace tracewick::writers::arrow {
namespace {

/// A kernel's name or a slice's arguments can take kilobytes.
constexpr std::size_t kTextBytesPerBatch = std::size_t{8} << 20U;

bool bit_at(const auto& bytes, std::size_t row) { return ((bytes[row / 8] >> (row % 8)) & 1) != 0; }

}  // namespace

Column::Column(Type type, std::size_t expected_rows) : type_(type) {
  // Not every consumer accepts a null pointer for an empty buffer.
  if (type != Type::kBool) words_.reserve(expected_rows + 1);
  if (type == Type::kText) words_.push_back(0);
}

void Column::finish() {
  if (nulls_ != 0) validity_.resize((size_ + 7) / 8, 0xFF);
}

void Column::add_cell(const trace::Cell& cell) {
  std::visit(
      [&]<typename Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          add_null();
        } else if (cell.index() == static_cast<std::size_t>(type_) + 1) {
          add(held);
        } else {
          throw std::logic_error("a value does not fit its column");
        }
      },
      cell);
}

trace::Cell Column::operator[](std::size_t row) const {
  if (nulls_ != 0 && !bit_at(validity_, row)) return {};
  switch (type_) {
    case Type::kBool:
      return bit_at(bytes_, row);
    case Type::kInteger:
      return words_[row];
    case Type::kReal:
      return std::bit_cast<double>(words_[row]);
    case Type::kText:
      break;
  }
  return std::string_view(bytes_).substr(words_[row], words_[row + 1] - words_[row]);
}

std::vector<const void*> Column::buffers() const {
  const void* const validity = nulls_ != 0 ? validity_.data() : nullptr;
  if (type_ == Type::kBool) return {validity, bytes_.data()};
  if (type_ == Type::kText) return {validity, words_.data(), bytes_.data()};
  return {validity, words_.data()};
}

Batch empty_batch(const Fields& fields, std::size_t expected_rows) {
  Batch batch;
  batch.reserve(fields.size());
  for (const Field& field : fields) batch.emplace_back(field.type, expected_rows);
  return batch;
}

SharedBatch finished(Batch batch) {
  for (Column& column : batch) column.finish();
  return std::make_shared<const Batch>(std::move(batch));
}

void BatchWriter::flush() {
  const std::size_t rows = batch_.front().size();
  if (rows != 0) sink_(finished(std::exchange(batch_, empty_batch(fields_, rows))));
}

void BatchWriter::flush_if_full() {
  const auto is_full = [](const Column& column) {
    return column.size() >= kRows || column.text_bytes() >= kTextBytesPerBatch;
  };
  if (std::ranges::any_of(batch_, is_full)) flush();
}

SharedBatch batch_of(const trace::Table& table) {
  Batch batch = empty_batch(table.columns, table.size);
  std::vector<trace::Cell> cells;
  for (std::size_t row = 0; row < table.size; ++row) {
    table.read(row, cells);
    for (std::size_t at = 0; at < cells.size(); ++at) batch[at].add_cell(cells[at]);
  }
  return finished(std::move(batch));
}

SharedBatch first_batch(const Table& table) {
  struct Found : std::exception {
    SharedBatch batch;
    explicit Found(SharedBatch first) : batch(std::move(first)) {}
  };
  try {
    table.scan([](SharedBatch batch) { throw Found(std::move(batch)); });
  } catch (const Found& found) {
    return found.batch;
  }
  return nullptr;
}

}  // namespace tracewick::writers::arrow
