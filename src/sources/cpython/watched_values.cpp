#include "sources/cpython/watched_values.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "recorder/api.h"
#include "sources/cpython/folding.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/tensors.hpp"
#include "trace/spellings.hpp"

namespace tracewick::cpython {
namespace {

enum class Search : std::uint8_t { kNotBegun, kFruitless, kFound };

struct Pattern {
  std::string where;  ///< A glob of functions, or a module. Empty for wherever the step ends.
  std::string expression;
  Reference variable;
  std::vector<std::string> attributes;
  std::unique_ptr<std::atomic<Search>> search = std::make_unique<std::atomic<Search>>();
};

/// Never destroyed: another thread may still be reading an earlier list.
std::atomic<const std::vector<Pattern>*> patterns = nullptr;

Pattern parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  Pattern pattern{colon == std::string::npos ? "" : text.substr(0, colon), text.substr(colon + 1)};
  const std::string& path = pattern.expression;
  std::size_t dot = path.find('.');
  pattern.variable = checked(PyUnicode_InternFromString(path.substr(0, dot).c_str()));
  while (dot != std::string::npos) {
    const std::size_t start = dot + 1;
    dot = path.find('.', start);
    pattern.attributes.push_back(path.substr(start, dot - start));
  }
  return pattern;
}

bool names_function(const Pattern& pattern, PyCodeObject* code, const std::string& qualified) {
  return (code->co_flags & CO_OPTIMIZED) != 0 &&
         (fnmatch(pattern.where.c_str(), qualified.c_str(), 0) == 0 ||
          pattern.where == utf8(code->co_name));
}

/// An attribute, a dictionary's entry, or an item of a list or tuple.
Reference part_of(PyObject* value, const std::string& name) {
  if (Reference entry = item(value, name.c_str())) return entry;
  constexpr std::size_t kMostIndexDigits = 9;  // So that `stol` cannot overflow.
  const bool is_index = !name.empty() && name.size() <= kMostIndexDigits &&
                        name.find_first_not_of("0123456789") == std::string::npos;
  if (is_index && (PyList_CheckExact(value) || PyTuple_CheckExact(value))) {
    return checked(PySequence_GetItem(value, std::stol(name)));
  }
  if (Reference stored = stored_attribute(value, name.c_str())) return stored;
  for (const char* const table : {"_parameters", "_buffers", "_modules"}) {  // Of an nn.Module.
    if (Reference entry = item(stored_attribute(value, table).get(), name.c_str())) return entry;
  }
  return nullptr;
}

std::optional<double> number_in(PyObject* value) {
  if (PyFloat_Check(value)) return PyFloat_AS_DOUBLE(value);
  if (PyList_Check(value) || PyTuple_Check(value)) return static_cast<double>(Py_SIZE(value));
  if (PyDict_Check(value)) return static_cast<double>(PyDict_GET_SIZE(value));
  if (PyAnySet_Check(value)) return static_cast<double>(PySet_GET_SIZE(value));
  const bool is_numpy = (Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 &&
                        (base_named(value, "numpy.integer") != nullptr ||
                         base_named(value, "numpy.floating") != nullptr);
  if (!is_numpy && !PyLong_Check(value)) return tensor_value(value);
  const double number = is_numpy ? PyFloat_AsDouble(value) : PyLong_AsDouble(value);
  if (PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  return std::nullopt;
}

/// False if there is no such value.
bool sample(const Pattern& pattern, const std::string& where, Reference value) {
  for (const std::string& name : pattern.attributes) {
    if (value) value = part_of(value.get(), name);
  }
  if (!value) {
    Search expected = Search::kNotBegun;
    pattern.search->compare_exchange_strong(expected, Search::kFruitless);
    return false;
  }
  *pattern.search = Search::kFound;
  if (const std::optional<double> number = number_in(value.get())) {
    const std::string name = where.empty() ? pattern.expression : where + ":" + pattern.expression;
    tw_counter(tw_intern(TW_COUNTER, as_text(name), {}, 0), *number);
  } else if (value.get() != Py_None) {
    tw_count_loss("watch_not_a_number", 1);
  }
  return true;
}

void sample_function(const Pattern& pattern, PyFrameObject* frame) {
  const std::string function = qualified_name(code_of(frame), frame);
  if (names_function(pattern, code_of(frame), function)) {
    sample(pattern, function, variable(frame, pattern.variable.get()));
  }
}

Reference global(const Pattern& pattern) {
  const Reference module =
      loaded_module(pattern.where.empty() ? "__main__" : pattern.where.c_str());
  const bool found = module && PyModule_Check(module.get());
  return found ? item(PyModule_GetDict(module.get()), pattern.variable.get()) : nullptr;
}

/// torch's own frames stand between the job's loop and the end of an optimiser's step.
bool is_library(PyCodeObject* code) {
  const std::string file = utf8(code->co_filename);
  return trace::spellings::is_in_torch(file) ||
         file.find("-packages/tracewick/") != std::string::npos;
}

void sample_running(const Pattern& pattern) {
  for (Reference next = own(PyThreadState_GetFrame(PyThreadState_Get())); next;) {
    auto* const frame = reinterpret_cast<PyFrameObject*>(next.get());
    if (!pattern.where.empty()) {
      sample_function(pattern, frame);
    } else if (!is_library(code_of(frame)) &&
               sample(pattern, "", variable(frame, pattern.variable.get()))) {
      return;
    }
    next = own(PyFrame_GetBack(frame));
  }
  sample(pattern, pattern.where, global(pattern));
}

}  // namespace

void set_watched_values(const std::vector<std::string>& texts) {
  auto* const parsed = texts.empty() ? nullptr : new std::vector<Pattern>;
  for (const std::string& text : texts) {
    if (Pattern pattern = parse(text); pattern.variable) parsed->push_back(std::move(pattern));
  }
  patterns = parsed;
}

bool has_watched_values(PyCodeObject* code) {
  const std::vector<Pattern>* const all = patterns;
  if (all == nullptr) return false;
  const std::string function = qualified_name(code, nullptr);
  return std::ranges::any_of(
      *all, [&](const Pattern& pattern) { return names_function(pattern, code, function); });
}

void sample_at_return(PyFrameObject* frame) {
  const std::vector<Pattern>* const all = patterns;
  if (all == nullptr || frame == nullptr) return;
  for (const Pattern& pattern : *all) sample_function(pattern, frame);
}

std::vector<std::string> finish_watching() {
  std::vector<std::string> missing;
  const std::vector<Pattern>* const all = patterns.exchange(nullptr);
  if (all == nullptr) return missing;
  for (const Pattern& pattern : *all) {
    // A launcher or worker process never looks for the pattern, so it reports nothing missing.
    const bool was_looked_for = *pattern.search == Search::kFruitless;
    sample_running(pattern);
    if (was_looked_for && *pattern.search != Search::kFound) {
      missing.push_back(pattern.where + (pattern.where.empty() ? "" : ":") + pattern.expression);
    }
  }
  return missing;
}

void sample_at_step() noexcept try {
  const std::vector<Pattern>* const all = patterns;
  if (all == nullptr || is_folded() || tw_pause_turns() % 2 != 0) return;
  for (const Pattern& pattern : *all) sample_running(pattern);
} catch (const std::bad_alloc&) {
  tw_count_loss("no_space", 1);
}

}  // namespace tracewick::cpython
