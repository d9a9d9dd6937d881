#include "readers/nsys/payloads.hpp"

#include <array>
#include <charconv>
#include <cstring>
#include <string>

namespace tracewick::readers::nsys {
namespace {

/// The column may be declared as text, and then it holds hexadecimal digits.
std::string as_bytes(std::string_view data) {
  if (data.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos)
    return std::string(data);
  std::string bytes;
  for (; data.size() >= 2; data.remove_prefix(2)) {
    std::uint8_t byte = 0;
    std::from_chars(std::to_address(data.begin()), std::to_address(data.begin() + 2), byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::optional<std::uint64_t> number_at(std::string_view bytes, std::uint64_t offset) {
  std::uint64_t number = 0;
  if (offset > bytes.size() || bytes.size() - offset < sizeof number) return std::nullopt;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

}  // namespace

Payloads::Payloads(Database& database) {
  static constexpr auto kFields = std::to_array<std::pair<std::string_view, Field>>({
      {"NCCL communicator ID", {&Payload::communicator}},
      {"Message size [bytes]", {&Payload::bytes}},
  });
  database.scan("NVTX_PAYLOAD_SCHEMA_ENTRIES", {"domainId", "schemaId", "name", "offset"},
                [this](const Row& row) {
                  for (auto [name, field] : kFields) {
                    if (name != row.bytes(2)) continue;
                    field.offset = row.integer(3).value_or(0);
                    layouts_[{row.integer(0).value_or(0), row.integer(1).value_or(0)}].emplace(
                        name, field);
                  }
                });
}

Payload Payloads::decode(std::string_view data) const {
  enum HeaderOffset : std::uint8_t { kDomain = 0, kSchema = 8, kSize = 16, kStart = 24 };
  Payload payload;
  if (data.empty() || layouts_.empty()) return payload;
  const std::string bytes = as_bytes(data);
  const auto header = [&](HeaderOffset at) { return number_at(bytes, at).value_or(0); };
  const auto layout = layouts_.find({header(kDomain), header(kSchema)});
  if (layout == layouts_.end() || header(kStart) > bytes.size()) return payload;
  const std::string_view content = std::string_view(bytes).substr(header(kStart), header(kSize));
  for (const auto& [name, field] : layout->second)
    payload.*field.member = number_at(content, field.offset);
  return payload;
}

}  // namespace tracewick::readers::nsys
