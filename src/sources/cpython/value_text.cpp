#include "sources/cpython/value_text.hpp"

#include <algorithm>
#include <array>

#include "sources/cpython/objects.hpp"
#include "sources/cpython/tensors.hpp"

namespace tracewick::cpython {
namespace {

constexpr Py_ssize_t kMostCharacters = 80;
constexpr Py_ssize_t kMostItems = 6;
constexpr int kDeepest = 3;
/// No further item of a container is begun after this.
constexpr std::size_t kEnoughBytes = 200;

/// Their `repr` is short, and written in C.
constexpr auto kTrustedTypes = std::to_array<std::string_view>(
    {"NoneType", "bool", "complex", "ellipsis", "datetime.date", "datetime.timedelta",
     "torch.device", "torch.dtype", "torch.layout", "torch.memory_format"});

/// Unlike PyObject_Repr, this runs no signal handler.
std::string repr_by(const PyTypeObject& type, PyObject* value) {
  return value == nullptr ? "?" : utf8(checked(type.tp_repr(value)).get());
}

bool is_built_in(PyObject* value) { return (Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0; }

// NOLINTBEGIN(misc-no-recursion): to `kDeepest` levels.
class Describer {
 public:
  void add(PyObject* value) {
    if (value == nullptr) {
      text += '?';
    } else if (!add_scalar(value) && !add_container(value)) {
      add_object(value);
    }
  }

  std::string text;

 private:
  bool add_scalar(PyObject* value) {
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      const long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
      text += overflow == 0 ? std::to_string(number) : "<int over 64 bits>";
    } else if (PyFloat_Check(value)) {
      text += repr_by(PyFloat_Type, value);
    } else if (PyUnicode_CheckExact(value)) {
      text +=
          repr_by(PyUnicode_Type, checked(PyUnicode_Substring(value, 0, kMostCharacters)).get());
      if (PyUnicode_GET_LENGTH(value) > kMostCharacters) text += "...";
    } else if (PyBytes_CheckExact(value)) {
      const Py_ssize_t size = std::min(PyBytes_GET_SIZE(value), kMostCharacters / 2);
      text += repr_by(PyBytes_Type,
                      checked(PyBytes_FromStringAndSize(PyBytes_AS_STRING(value), size)).get());
      if (size != PyBytes_GET_SIZE(value)) text += "...";
    } else if (is_built_in(value) &&
               std::ranges::count(kTrustedTypes, std::string_view(Py_TYPE(value)->tp_name)) != 0) {
      text += repr_by(*Py_TYPE(value), value);
    } else {
      return false;
    }
    return true;
  }

  /// A subclass shows what its built-in base holds.
  bool add_container(PyObject* value) {
    if (PyTuple_Check(value)) {
      const Py_ssize_t size = PyTuple_GET_SIZE(value);
      add_items('(', size, [&](Py_ssize_t at) { add(PyTuple_GET_ITEM(value, at)); });
      text += size == 1 ? ",)" : ")";
    } else if (PyList_Check(value)) {
      const Reference first = checked(PyList_GetSlice(value, 0, kMostItems));
      add_items('[', PyList_GET_SIZE(value), [&](Py_ssize_t at) {
        add(first && at < PyList_GET_SIZE(first.get()) ? PyList_GET_ITEM(first.get(), at)
                                                       : nullptr);
      });
      text += ']';
    } else if (PyDict_Check(value)) {
      Py_ssize_t position = 0;
      add_items('{', PyDict_GET_SIZE(value), [&](Py_ssize_t) { add_entry(value, position); });
      text += '}';
    } else if (PyAnySet_CheckExact(value) && PySet_GET_SIZE(value) == 0) {
      text += "set()";
    } else if (PyAnySet_CheckExact(value)) {
      const Reference members = checked(PyObject_GetIter(value));
      add_items('{', PySet_GET_SIZE(value), [&](Py_ssize_t) {
        add(members ? checked(PyIter_Next(members.get())).get() : nullptr);
      });
      text += '}';
    } else {
      return false;
    }
    return true;
  }

  void add_entry(PyObject* dictionary, Py_ssize_t& position) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    if (PyDict_Next(dictionary, &position, &key, &value) == 0) return;
    const std::array held = {share(key), share(value)};
    add(key);
    text += ": ";
    add(value);
  }

  template <typename AddItem>
  void add_items(char opening, Py_ssize_t count, const AddItem& add_item) {
    text += opening;
    ++depth_;
    for (Py_ssize_t at = 0; at < count; ++at) {
      if (at != 0) text += ", ";
      if (at == kMostItems || depth_ > kDeepest || text.size() >= kEnoughBytes) {
        text += "..." + std::to_string(count - at) + " more";
        break;
      }
      add_item(at);
    }
    --depth_;
  }

  void add_object(PyObject* value) {
    const std::string_view type = Py_TYPE(value)->tp_name;
    if (const auto tensor = describe_tensor(value)) {
      text += *tensor;
    } else if (is_built_in(value) && type == "numpy.ndarray") {
      text += "ndarray(" +
              utf8(attribute(attribute(attribute(value, "dtype").get(), "type").get(), "__name__")
                       .get()) +
              ", ";
      add(attribute(value, "shape").get());
      text += ')';
    } else if (is_built_in(value) && base_named(value, "numpy.number") != nullptr) {
      text += utf8(checked(Py_TYPE(value)->tp_str(value)).get());
    } else if (PyType_Check(value)) {
      text.append("<class ").append(reinterpret_cast<PyTypeObject*>(value)->tp_name) += '>';
    } else if (PyFunction_Check(value)) {
      PyObject* const name = reinterpret_cast<PyFunctionObject*>(value)->func_qualname;
      text += "<function " + clipped(name, kMostCharacters) + ">";
    } else if (base_named(value, "Enum") != nullptr) {
      text.append(class_name(value)) +=
          "." + clipped(stored_attribute(value, "_name_").get(), kMostCharacters);
    } else {
      text.append("<").append(class_name(value)) += '>';
    }
  }

  int depth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::string describe_value(PyObject* value) {
  Describer describer;
  describer.add(value);
  return std::move(describer.text);
}

std::string clipped(PyObject* text, Py_ssize_t most) {
  if (text == nullptr || !PyUnicode_Check(text)) return {};
  if (PyUnicode_GetLength(text) <= most) return utf8(text);
  return utf8(checked(PyUnicode_Substring(text, 0, most)).get()) + "...";
}

std::string_view class_name(PyObject* value) {
  const std::string_view name = Py_TYPE(value)->tp_name;
  return name.substr(name.rfind('.') + 1, kMostCharacters);
}

NoteList& NoteList::add(std::string_view key, std::string_view value) {
  bytes_.append(key) += '\0';
  for (std::size_t zero = value.find('\0'); zero != std::string_view::npos;
       zero = value.find('\0')) {
    bytes_.append(value.substr(0, zero)).append("\\x00");
    value.remove_prefix(zero + 1);
  }
  bytes_.append(value) += '\0';
  return *this;
}

}  // namespace tracewick::cpython
