#pragma once

// Serialises values for another process that runs the same release. No file stores this form.

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "trace/fields.hpp"

namespace tracewick::trace {
namespace packing {

template <typename Value>
concept Integer = std::is_integral_v<Value> || std::is_enum_v<Value>;

class Packer {
 public:
  /// With `layout_only`, it writes the name of each type too, and looks into empty containers.
  explicit Packer(bool layout_only = false) : layout_only_(layout_only) {}

  template <typename Value>
  void put(const Value& value) {
    if (layout_only_) bytes += typeid(Value).name();
    const auto each = [&](const auto&... fields) { (put(fields), ...); };
    if constexpr (Integer<Value>) {
      put_integer(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_same_v<Value, double>) {
      put_integer(std::bit_cast<std::int64_t>(value));
    } else if constexpr (std::is_same_v<Value, std::string>) {
      put(value.size());
      bytes += value;

    } else if constexpr (kIs<Value, std::optional>) {
      put(value.has_value());
      if (value) put(*value);
      if (layout_only_) put(typename Value::value_type{});

    } else if constexpr (Tuple<Value>) {
      std::apply(each, value);
    } else if constexpr (std::ranges::range<Value>) {
      put(value.size());
      for (const auto& element : value) put(element);
      if (layout_only_) put(typename Value::value_type{});
    } else {
      if (layout_only_) bytes += Value::kFieldNames;
      value.with_fields(each);
    }
  }

  std::string bytes;

 private:
  /// Seven bits a byte, with the sign in the lowest bit.
  void put_integer(std::int64_t value) {
    const auto bits = static_cast<std::uint64_t>(value);
    std::uint64_t rest = value < 0 ? ~(bits << 1U) : bits << 1U;
    for (; rest >= 0x80U; rest >>= 7U) bytes += static_cast<char>(rest | 0x80U);
    bytes += static_cast<char>(rest);
  }

  bool layout_only_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <typename Value>
  void get(Value& value) {
    const auto each = [&](auto&... fields) { (get(fields), ...); };
    if constexpr (Integer<Value>) {
      value = static_cast<Value>(get_integer());
    } else if constexpr (std::is_same_v<Value, double>) {
      value = std::bit_cast<double>(get_integer());
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = take(get_size());

    } else if constexpr (kIs<Value, std::optional>) {
      value = next<bool>() ? Value(next<typename Value::value_type>()) : std::nullopt;

    } else if constexpr (Tuple<Value>) {
      std::apply(each, value);
    } else if constexpr (Map<Value>) {
      value.clear();
      for (std::size_t left = get_size(); left > 0; --left) {
        get(value[next<typename Value::key_type>()]);
      }
    } else if constexpr (std::ranges::range<Value>) {
      value = Value(get_size());
      for (auto& element : value) get(element);
    } else {
      value.with_fields(each);
    }
  }

  template <typename Value>
  Value next() {
    Value value{};
    get(value);
    return value;
  }

  void expect_end() const { require(rest_.empty()); }

 private:
  static void require(bool holds) {
    if (!holds) throw std::invalid_argument("these bytes were not packed by this release");
  }

  std::string_view take(std::size_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::int64_t get_integer() {
    std::uint64_t bits = 0;
    for (unsigned shift = 0, byte = 0x80U; byte >= 0x80U; shift += 7) {
      require(shift < 64);
      byte = static_cast<unsigned char>(take(1).front());
      bits |= std::uint64_t{byte & 0x7fU} << shift;
    }
    return static_cast<std::int64_t>((bits & 1U) != 0 ? ~(bits >> 1U) : bits >> 1U);
  }

  /// Every element takes at least a byte, so a size cannot exceed the bytes that are left.
  std::size_t get_size() {
    const auto size = next<std::size_t>();
    require(size <= rest_.size());
    return size;
  }

  std::string_view rest_;
};

}  // namespace packing

template <typename Value>
std::string pack(const Value& value) {
  packing::Packer packer;
  packer.put(value);
  return std::move(packer.bytes);
}

/// Throws `std::invalid_argument` for bytes that are not those of one whole `Value`.
template <typename Value>
Value unpack(std::string_view bytes) {
  packing::Unpacker unpacker(bytes);
  auto value = unpacker.next<Value>();
  unpacker.expect_end();
  return value;
}

/// Differs between builds in which the type of some field, or a table's columns, differ.
template <typename Value>
std::string layout_of() {
  packing::Packer packer(true);
  packer.put(Value{});
  return std::move(packer.bytes);
}

}  // namespace tracewick::trace
