#include "sources/cpython/attributes.hpp"

#include "recorder/notes.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/value_text.hpp"

namespace tracewick::cpython {
namespace {

constexpr Py_ssize_t kMostAttributes = 32;
constexpr Py_ssize_t kMostAttributeCharacters = 200;

std::string attribute_text(PyObject* value) {
  if (PyUnicode_Check(value)) return clipped(value, kMostAttributeCharacters);
  const std::string literal(1, tw_literal_note());
  if (PyBool_Check(value)) return literal + (value == Py_True ? "true" : "false");
  const std::string text = describe_value(value);
  const bool is_real = PyFloat_Check(value) || PyLong_CheckExact(value) ||
                       base_named(value, "numpy.integer") != nullptr ||
                       base_named(value, "numpy.floating") != nullptr;
  // JSON has no infinity and no NaN, and a huge integer is only described.
  return is_real && text.find_first_not_of("0123456789.e+-") == std::string::npos ? literal + text
                                                                                  : text;
}

}  // namespace

std::string attribute_notes(PyObject* attributes) {
  NoteList notes;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  Py_ssize_t position = 0;
  for (Py_ssize_t count = 0;
       count < kMostAttributes && PyDict_Next(attributes, &position, &key, &value) != 0; ++count) {
    notes.add(clipped(key, kMostAttributeCharacters), attribute_text(value));
  }
  return notes.bytes();
}

}  // namespace tracewick::cpython
