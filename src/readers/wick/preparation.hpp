#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/records.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/compiling.hpp"

namespace tracewick::readers::wick {

/// Gathers the records of the preparation stream, which come in the order of writing.
class PreparationRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  [[nodiscard]] format::Ticks last_time() const { return last_time_; }
  /// Spans that never ended stop at `process_end`.
  [[nodiscard]] trace::Preparation resolve(const ClockMap& clock, format::Ticks process_end) const;

  using Facts = std::map<std::string, std::string, std::less<>>;

  [[nodiscard]] std::string gpu_name() const;

 private:
  struct Span {
    format::SpanBegin begin;
    std::string name;
    std::optional<format::Ticks> end;
  };

  std::map<std::uint32_t, Span> spans_;
  std::map<std::uint32_t, Facts> facts_;
  format::Ticks last_time_ = 0;
};

}  // namespace tracewick::readers::wick
