#pragma once

// As much of protobuf's wire format and of Perfetto's schema as the export needs. The tests
// decode the result with the classes that Perfetto generates from perfetto_trace.proto.

#include <cstdint>
#include <string>
#include <string_view>

namespace tracewick::writers {

using Field = std::uint32_t;

namespace field {
inline constexpr Field kPacket = 1;
namespace packet {
inline constexpr Field kTimestamp = 8, kSequence = 10, kTrackEvent = 11, kInternedData = 12,
                       kSequenceFlags = 13, kCompressedPackets = 50, kTrackDescriptor = 60;
}
namespace event {
inline constexpr Field kCategoryId = 3, kAnnotation = 4, kType = 9, kNameId = 10, kTrack = 11,
                       kCategory = 22, kName = 23, kLocationId = 34, kCounterValue = 44, kFlow = 47,
                       kTerminatingFlow = 48;
}
namespace annotation {
inline constexpr Field kBool = 2, kInteger = 4, kDouble = 5, kString = 6, kName = 10;
}
namespace interned {
inline constexpr Field kCategories = 1, kNames = 2, kLocations = 4;
inline constexpr Field kId = 1, kText = 2;  // In each of the three; a location's text is its file.
inline constexpr Field kFunction = 3, kLine = 4;
}  // namespace interned
namespace track {
inline constexpr Field kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParent = 5, kCounter = 8;
// These are fields of the messages `kProcess` and `kThread`.
inline constexpr Field kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6;
}  // namespace track
}  // namespace field

inline void append_little_endian(std::string& out, std::uint64_t value) {
  for (unsigned shift = 0; shift < 64; shift += 8) out += static_cast<char>(value >> shift);
}

/// Encoded fields. Two messages of one type may be joined with `fields`.
class Message {
 public:
  Message& number(Field field, std::uint64_t value) {
    tag(field, kVarint);
    varint(value);
    return *this;
  }
  Message& fixed64(Field field, std::uint64_t bits) {
    tag(field, kFixed64);
    append_little_endian(bytes_, bits);
    return *this;
  }
  Message& bytes(Field field, std::string_view value) {
    tag(field, kDelimited);
    varint(value.size());
    bytes_ += value;
    return *this;
  }
  Message& message(Field field, const Message& value) { return bytes(field, value.bytes_); }
  Message& fields(const Message& more) {
    bytes_ += more.bytes_;
    return *this;
  }
  Message& clear() {
    bytes_.clear();
    return *this;
  }

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

 private:
  static constexpr unsigned kVarint = 0, kFixed64 = 1, kDelimited = 2;

  void tag(Field field, unsigned type) { varint((field << 3U) | type); }
  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace tracewick::writers
