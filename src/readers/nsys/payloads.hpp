#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "readers/nsys/database.hpp"

namespace tracewick::readers::nsys {

/// What NCCL attaches to its ranges. An export has it only with `--include-blobs=true`.
struct Payload {
  std::optional<std::uint64_t> communicator;
  std::optional<std::uint64_t> bytes;
};

/// Decodes `binaryData` by the layouts that the export declares.
class Payloads {
 public:
  explicit Payloads(Database& database);

  [[nodiscard]] Payload decode(std::string_view data) const;

 private:
  struct Field {
    std::optional<std::uint64_t> Payload::* member;
    std::uint64_t offset;
  };
  /// By domain and schema.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::map<std::string_view, Field>> layouts_;
};

}  // namespace tracewick::readers::nsys
