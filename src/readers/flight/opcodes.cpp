#include "readers/flight/opcodes.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "readers/json/limits.hpp"

namespace tracewick::readers::flight {
namespace {

struct Opcode {
  enum class Kind : std::uint8_t { kOther, kPlain, kSized, kIndex, kTuple, kGlobal };
  Kind kind = Kind::kOther;
  std::uint8_t bytes = 0;  ///< The size of the argument, or of its length prefix.
};

/// The opcodes that binary pickles of plain data use.
constexpr auto kOpcodes = [] {
  using enum Opcode::Kind;
  std::array<Opcode, 256> all{};
  const auto set = [&all](std::string_view codes, Opcode::Kind kind, std::uint8_t bytes) {
    for (const char code : codes) all[static_cast<unsigned char>(code)] = {kind, bytes};
  };
  set("(})]Naesu\x88\x89\x94", kPlain, 0);
  set("t\x85\x86\x87", kTuple, 0);
  set("Khq\x80", kPlain, 1);
  set("M", kPlain, 2);
  set("Jj", kPlain, 4);
  set("G\x95", kPlain, 8);
  set("r", kIndex, 4);
  set("CU\x8a\x8c", kSized, 1);
  set("BTX", kSized, 4);
  set("ci\x93", kGlobal, 0);
  return all;
}();

json::BadInput damaged(std::size_t offset, std::string_view cause) {
  return {fmt::format("at byte {}, the pickle {}", offset, cause),
          "Copy the dump again, and give only Flight Recorder dumps"};
}

}  // namespace

bool is_whole_pickle(std::string_view bytes) {
  using enum Opcode::Kind;
  // Hashing a tuple that is nested deeply enough overflows the stack.
  constexpr std::size_t kMostTuples = 1 << 12U;
  std::size_t tuples = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    if (bytes[at] == '.') return true;
    const auto [kind, width] = kOpcodes[static_cast<unsigned char>(bytes[at])];
    if (kind == kGlobal) return true;
    if (kind == kOther) throw damaged(at, "is damaged, or holds more than plain data");
    tuples = kind == kTuple ? tuples + 1 : (bytes[at] == 'u' || bytes[at] == 's' ? 0 : tuples);
    if (tuples > kMostTuples) throw damaged(at, "nests its values too deeply");
    if (bytes.size() - ++at < width) return false;
    std::uint64_t number = 0;
    std::memcpy(&number, bytes.data() + at, width);
    if (kind == kIndex && number > at) throw damaged(at, "is damaged");
    at += width + (kind == kSized ? number : 0);
  }
  return false;
}

}  // namespace tracewick::readers::flight
