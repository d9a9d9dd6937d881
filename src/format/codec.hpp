#pragma once

// Writes and walks the records of format/records.hpp.

#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "format/records.hpp"

namespace tracewick::format {

inline constexpr std::size_t kChunkUnits = (kChunkBytes - sizeof(ChunkHeader)) / sizeof(Unit);

struct Chunk {
  ChunkHeader header;
  std::array<Unit, kChunkUnits> units;
};
static_assert(sizeof(Chunk) == kChunkBytes);

/// Makes a record visible, whole, to a reader in another thread or process.
// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes through it.
inline void publish(Unit* record, Unit tag) { __atomic_store_n(record, tag, __ATOMIC_RELEASE); }

// Each writer returns the position after its record.

inline Unit* write_begin(Unit* at, Ticks delta, NameId name) {
  at[1] = static_cast<Unit>(name);
  publish(at, make_tag(Form::kBegin, delta));
  return at + 2;
}

inline Unit* write_end(Unit* at, Ticks delta) {
  publish(at, make_tag(Form::kEnd, delta));
  return at + 1;
}

inline Unit* write_advance(Unit* at, Ticks delta) {
  at[1] = static_cast<Unit>(delta >> kValueBits);
  publish(at, make_tag(Form::kAdvance, delta % kShortDeltaLimit));
  return at + 2;
}

template <typename Payload>
inline constexpr std::size_t kPayloadBytes = std::is_empty_v<Payload> ? 0 : sizeof(Payload);

template <typename Payload>
constexpr std::size_t units_for(std::size_t tail_bytes = 0) {
  return typed_record_units(kPayloadBytes<Payload> + tail_bytes);
}

template <typename Payload>
Unit* write_typed(Unit* at, const Payload& payload, std::string_view tail = {}) {
  char* const bytes = reinterpret_cast<char*>(at + 2);
  std::memcpy(bytes, &payload, kPayloadBytes<Payload>);
  tail.copy(bytes + kPayloadBytes<Payload>, tail.size());
  at[1] = static_cast<Unit>(kPayloadBytes<Payload> + tail.size());
  publish(at, make_tag(Form::kTyped, Payload::kType));
  return at + units_for<Payload>(tail.size());
}

/// Makes an empty chunk hold one record with a `Body` of zeros, to be updated in place.
template <typename Payload, typename Body>
Body& begin_in_place(Chunk& chunk) {
  Unit* const record = chunk.units.data();
  record[1] = sizeof(Payload) + sizeof(Body);
  publish(record, make_tag(Form::kTyped, Payload::kType));
  return *reinterpret_cast<Body*>(record + units_for<Payload>());
}

template <typename Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Removes a `Value` from the front of `bytes`, if they hold one.
template <typename Value>
std::optional<Value> take(std::string_view& bytes) {
  if (bytes.size() < sizeof(Value)) return std::nullopt;
  Value value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

/// Like `take`, for a structure that has gained fields. Those that an older record lacks are zero.
template <typename Value>
std::optional<Value> take_at_least(std::string_view& bytes, std::size_t least) {
  if (bytes.size() < least) return std::nullopt;
  Value value{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

/// Calls `begin(delta, name)`, `end(delta)`, `advance(delta)` and `typed(type, payload, offset)`.
/// Stops at a zero tag or a record that does not fit, and returns the units walked.
template <typename Visitor>
std::size_t walk(std::span<const Unit> units, Visitor&& visitor) {
  std::size_t at = 0;
  while (at < units.size()) {
    const Unit tag = __atomic_load_n(&units[at], __ATOMIC_ACQUIRE);
    const Form form = form_of(tag);
    if (form == Form::kEnd) {
      visitor.end(value_of(tag));
      ++at;
      continue;
    }
    if (tag == 0 || at + 1 == units.size()) break;
    const Unit second = units[at + 1];
    if (form == Form::kBegin) {
      visitor.begin(value_of(tag), second);
      at += 2;
    } else if (form == Form::kAdvance) {
      visitor.advance(value_of(tag) | (Ticks{second} << kValueBits));
      at += 2;
    } else {
      if (typed_record_units(second) > units.size() - at) break;
      const char* const payload = reinterpret_cast<const char*>(units.data() + at + 2);
      visitor.typed(value_of(tag), std::string_view(payload, second), at);
      at += typed_record_units(second);
    }
  }
  return at;
}

/// A base for visitors that care about some forms only.
struct IgnoreRecords {
  static void begin(Ticks /*delta*/, NameId /*name*/) {}
  static void end(Ticks /*delta*/) {}
  static void advance(Ticks /*delta*/) {}
  static void typed(unsigned /*type*/, std::string_view /*payload*/, std::size_t /*offset*/) {}
};

inline std::size_t used_units(const Chunk& chunk) { return walk(chunk.units, IgnoreRecords{}); }

}  // namespace tracewick::format
