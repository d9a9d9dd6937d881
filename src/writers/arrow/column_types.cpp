#include "writers/arrow/column_types.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

namespace tracewick::writers::arrow {
namespace {

struct Declared {
  Type type;
  /// Each with a space on either side. `table.column` wins over `column`.
  std::string_view columns;
};

constexpr auto kDeclared = std::to_array<Declared>({
    {Type::kBool, " hit_recompile_limit muted open partial reference relative symbolic warm_up "},
    {Type::kInteger,
     " algorithm_bytes_per_second attempt bus_bytes_per_second bytes bytes_per_second calls"
     " collectives compilations count depth device failed first_steady_step gaps generation"
     " group_size kernels late_rounds line longest_pid longest_rank measured missing_launches"
     " near_ties overlaps peak_bytes peer_rank pid queue_depth_max queue_depth_p50 rank rounds"
     " sequence step tid ties unmatched untimed "},
    {Type::kReal, " drift_error_ppm drift_ppm "},
    {Type::kText,
     " absent_ranks activity backend cache call caller category cause cause_kind class error"
     " evidence failure file function group group_ranks host id input_dims input_types kind"
     " matched_by meaning memory.device name open_stage operator other_call other_ranks part"
     " per problem ranks reason recompile_reason shape state step_source text through_ranks"
     " variant waiting_ranks "},
});

}  // namespace

std::optional<Type> declared_type(std::string_view table, std::string_view column) {
  if (column.ends_with("_ns")) return Type::kInteger;
  for (const std::string& key :
       {fmt::format(" {}.{} ", table, column), fmt::format(" {} ", column)}) {
    for (const auto& [type, columns] : kDeclared) {
      if (columns.find(key) != std::string_view::npos) return type;
    }
  }
  return std::nullopt;
}

Fields fields_of(std::string_view table, std::span<const std::string> columns) {
  Fields fields;
  for (const std::string& column : columns) {
    fields.push_back({column, declared_type(table, column).value_or(Type::kText)});
  }
  return fields;
}

void add_value(Column& column, const Field& field, const Value& value) {
  std::visit(
      [&]<typename Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          column.add_null();
        } else if (value.index() == static_cast<std::size_t>(field.type) + 1) {
          column.add(held);
        } else if (field.type == Type::kText) {
          column.add(fmt::format("{}", held));
        } else {
          throw std::logic_error(fmt::format("column {} cannot hold {}", field.name, held));
        }
      },
      value);
}

}  // namespace tracewick::writers::arrow
