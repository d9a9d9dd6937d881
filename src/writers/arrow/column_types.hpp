#pragma once

// The report's tables hold untyped cells. A column's name gives its type, so that the type is the
// same for every trace, whether the column is full, empty or all null.

#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

std::optional<Type> declared_type(std::string_view table, std::string_view column);

/// A column that is not declared is text, which can hold any cell.
Fields fields_of(std::string_view table, std::span<const std::string> columns);

/// Throws `std::logic_error` if the field's type cannot hold the value.
void add_value(Column& column, const Field& field, const Value& value);

}  // namespace tracewick::writers::arrow
