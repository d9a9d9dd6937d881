#include "readers/unread_formats.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "readers/nsys/nsys.hpp"

namespace tracewick::readers {
namespace {

constexpr std::size_t kSniffedBytes = std::size_t{64} << 10U;

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

struct ProtobufField {
  std::uint64_t number = 0;
  bool is_varint = false;
  std::string_view content;  ///< May be cut short by the end of the sample.
};

std::optional<ProtobufField> take_field(std::string_view& bytes) {
  enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  const std::uint64_t tag = take_varint(bytes).value_or(0);
  const std::uint64_t type = tag % 8;
  std::optional<std::uint64_t> size;
  if (type == kVarint && take_varint(bytes)) size = 0;
  if (type == kDelimited) size = take_varint(bytes);
  if (type == kFixed64 || type == kFixed32) size = type == kFixed64 ? 8 : 4;
  if (tag / 8 == 0 || !size) return std::nullopt;
  const std::string_view content = bytes.substr(0, *size);
  bytes.remove_prefix(content.size());
  return ProtobufField{tag / 8, type == kVarint, content};
}

/// Whether the file repeats a message in field 1, and an early message has a `wanted` field.
template <typename Wanted>
bool lists_message_with(json::Stream& stream, Wanted wanted) {
  std::string_view head = stream.ahead(kSniffedBytes);
  // Field 1's tag is a line feed, which can also begin a text. But text has no bytes below a tab.
  const auto is_binary = [](char byte) { return byte >= 0 && byte < '\t'; };
  if (!head.starts_with('\n') || std::ranges::none_of(head, is_binary)) return false;
  for (auto entry = take_field(head); entry && entry->number == 1; entry = take_field(head)) {
    while (const std::optional<ProtobufField> field = take_field(entry->content)) {
      if (wanted(*field)) return true;
    }
  }
  return false;
}

}  // namespace

bool is_nsight_report(json::Stream& stream) {
  constexpr std::string_view kMark = "NVIDIA Tegra Profiler Report";
  return stream.ahead(kMark.size()) == kMark;
}

bool is_rocpd(json::Stream& stream) {
  constexpr std::size_t kSchemaBytes = std::size_t{1} << 20U;
  return nsys::is_database(stream) &&
         stream.ahead(kSchemaBytes).find("tablerocpd_") != std::string_view::npos;
}

bool is_xplane(json::Stream& stream) {
  constexpr std::uint64_t kNameOfPlane = 2;
  return lists_message_with(stream, [](const ProtobufField& field) {
    return field.number == kNameOfPlane &&
           (field.content.starts_with("/host:") || field.content.starts_with("/device:"));
  });
}

bool is_perfetto(json::Stream& stream) {
  constexpr std::uint64_t kSequenceOfPacket = 10;
  constexpr std::uint64_t kCompressedPackets = 50;
  return lists_message_with(stream, [](const ProtobufField& field) {
    return field.number == (field.is_varint ? kSequenceOfPacket : kCompressedPackets);
  });
}

}  // namespace tracewick::readers
