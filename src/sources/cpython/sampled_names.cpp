#include "sources/cpython/sampled_names.hpp"

#include <Python.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {
namespace {

constexpr Py_ssize_t kMostCharactersOfAName = 4096;
constexpr std::size_t kMostKnownCodes = 1U << 14U;

Address as_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

/// Encodes a character as `utf8` does, but without needing the GIL.
void append_character(std::string& text, std::uint32_t character) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  if (Py_UNICODE_IS_SURROGATE(character)) {
    text += "\\u";
    for (const unsigned shift : {12, 8, 4, 0}) text += kDigits[(character >> shift) % 16];
    return;
  }
  unsigned more = character < 0x800 ? 1 : (character < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xFF80U >> more) | (character >> (6 * more)));
  while (more-- > 0) text += static_cast<char>(0x80U | ((character >> (6 * more)) % 64));
}

/// Empty if it cannot be read.
std::string text_at(OwnMemory& memory, Address string) {
  PyASCIIObject head;
  if (!memory.copy(string, &head, sizeof head) || head.ob_base.ob_type != &PyUnicode_Type ||
      head.state.compact == 0 || head.length <= 0 || head.length > kMostCharactersOfAName)
    return {};
  const std::size_t width = head.state.kind;
  std::vector<char> bytes(width * head.length);
  const Address start =
      string + (head.state.ascii != 0 ? sizeof head : sizeof(PyCompactUnicodeObject));
  if (width > sizeof(std::uint32_t) || !memory.copy(start, bytes.data(), bytes.size())) return {};
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint32_t character = 0;
    std::memcpy(&character, &bytes[at], width);
    append_character(text, character);
  }
  return text;
}

Address qualified_name_of([[maybe_unused]] OwnMemory& memory, const PyCodeObject& code) {
#if PY_VERSION_HEX >= 0x030B0000
  return as_address(code.co_qualname);
#else
  // The slots follow their count.
  const Address slots = as_address(code.co_extra);
  const Py_ssize_t slot = qualified_name_slot();
  const bool has_slot = slot >= 0 && slot < memory.at<Py_ssize_t>(slots);
  const Address label = has_slot ? memory.at(slots + ((1 + slot) * sizeof(void*))) : 0;
  return label != 0 ? label : as_address(code.co_name);
#endif
}

}  // namespace

tw_name* sampled_name(OwnMemory& memory, Address code) {
  // Freed code's address gets reused, so the cache also compares these fields.
  using Fingerprint = std::tuple<const PyObject*, const PyObject*, const PyObject*, int>;
  thread_local std::unordered_map<Address, std::pair<Fingerprint, tw_name*>> known;
  PyCodeObject copy;
  if (code == 0 || !memory.copy(code, &copy, sizeof copy) ||
      reinterpret_cast<const PyObject*>(&copy)->ob_type != &PyCode_Type)
    return nullptr;
  const Fingerprint fingerprint{copy.co_filename, copy.co_name, copy.co_linetable,
                                copy.co_firstlineno};
  if (known.size() == kMostKnownCodes) known.clear();
  auto& [seen, name] = known[code];
  if (seen == fingerprint) return name;

  const std::string file = text_at(memory, as_address(copy.co_filename));
  const std::string qualified = text_at(memory, qualified_name_of(memory, copy));
  if (file.empty() || qualified.empty()) return nullptr;
  // The interpreter has frames of its own.
  const bool is_wanted =
      file != "<shim>" && !(file == qualified && file == "__init__") &&
      !is_never_recorded(file, copy.co_firstlineno, text_at(memory, as_address(copy.co_name)));
  name = is_wanted
             ? tw_intern(TW_PYTHON_CALL, as_text(qualified), as_text(file), copy.co_firstlineno)
             : nullptr;
  seen = fingerprint;
  return name;
}

}  // namespace tracewick::cpython
