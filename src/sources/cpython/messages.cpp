#include "sources/cpython/messages.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>

#include "recorder/budgeting.hpp"
#include "recorder/notes.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/objects.hpp"

namespace tracewick::cpython {
namespace {

/// In characters. Even at four bytes each, such a line fits in a record.
constexpr Py_ssize_t kLongestLine = 2000;
constexpr Py_ssize_t kLongestName = 200;

Interception printing;
std::atomic<bool> records_prints = false;
std::atomic<PyTypeObject*> tee_type = nullptr;

/// Stands in for the file during one `print`, so that nothing is converted to text twice.
struct Tee {
  PyObject base;
  PyObject* file;
  PyObject* pieces;
  Py_ssize_t length;
};

PyObject* write_through(PyObject* self, PyObject* text) {
  Tee& tee = *reinterpret_cast<Tee*>(self);
  if (tee.length <= kLongestLine && PyUnicode_Check(text)) {
    const Reference piece = checked(PyUnicode_Substring(text, 0, kLongestLine + 1));
    if (piece && PyList_Append(tee.pieces, piece.get()) != 0) PyErr_Clear();
    tee.length += PyUnicode_GET_LENGTH(text);
  }
  return PyObject_CallMethod(tee.file, "write", "O", text);
}

PyObject* flush_through(PyObject* self, PyObject* /*unused*/) {
  return PyObject_CallMethod(reinterpret_cast<Tee*>(self)->file, "flush", nullptr);
}

PyTypeObject* make_tee_type() {
  static std::array methods = {PyMethodDef{"write", write_through, METH_O},
                               PyMethodDef{"flush", flush_through, METH_NOARGS}, PyMethodDef{}};
  static std::array slots = {PyType_Slot{Py_tp_methods, methods.data()}, PyType_Slot{}};
  static PyType_Spec spec{"tracewick.Tee", sizeof(Tee), 0, Py_TPFLAGS_DEFAULT, slots.data()};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release());
}

void note_print(PyObject* pieces, bool is_error) noexcept try {
  const std::uint64_t start = tw_ticks();
  const Reference nothing = checked(PyUnicode_FromString(""));
  std::string text = clipped(checked(PyUnicode_Join(nothing.get(), pieces)).get(), kLongestLine);
  if (text.ends_with('\n')) text.pop_back();
  add_message("print", NoteList().add("message", text).add("file", is_error ? "stderr" : "stdout"));
  // Charge double, since passing the text through the tee took about as long again.
  if (extras().has_budget) tw_charge_message(2 * (tw_ticks() - start));
} catch (const std::bad_alloc&) {
  tw_count_loss("no_space", 1);
}

PyObject* print_and_record(PyObject* /*print*/, PyObject* const* arguments,
                           std::size_t flagged_count, PyObject* keywords) {
  const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  const Py_ssize_t named = keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords);
  const auto is_refused = [] {
    return records_prints && extras().has_budget && !tw_may_add_message();
  };
  if (named == 0 && is_refused())
    return printing.pass_on(arguments, flagged_count, keywords).release();
  Py_ssize_t file_at = 0;
  while (file_at < named &&
         PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, file_at), "file") != 0) {
    ++file_at;
  }
  PyObject* const output = PySys_GetObject("stdout");
  PyObject* const given = file_at < named ? arguments[count + file_at] : Py_None;
  const Reference file = share(given == Py_None ? output : given);
  const bool is_error = file.get() != output;
  // What goes to other files is the job's data.
  if (!records_prints || tw_epoch() == 0 || !file || file.get() == Py_None ||
      (is_error && file.get() != PySys_GetObject("stderr"))) {
    return printing.pass_on(arguments, flagged_count, keywords).release();
  }

  if (named != 0 && is_refused())
    return printing.pass_on(arguments, flagged_count, keywords).release();
  const Reference pieces(PyList_New(0));
  const Reference tee(PyType_GenericAlloc(tee_type, 0));
  const Reference file_key(Py_BuildValue("(s)", "file"));
  const Reference all(PyTuple_New(count + std::max(named, file_at + 1)));
  if (!pieces || !tee || !file_key || !all) return nullptr;
  const Reference names =
      file_at < named
          ? share(keywords)
          : (named == 0 ? share(file_key.get()) : own(PySequence_Concat(keywords, file_key.get())));
  if (!names) return nullptr;
  reinterpret_cast<Tee*>(tee.get())->file = file.get();
  reinterpret_cast<Tee*>(tee.get())->pieces = pieces.get();
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(all.get()); ++at) {
    PyTuple_SET_ITEM(all.get(), at, Py_NewRef(at == count + file_at ? tee.get() : arguments[at]));
  }
  Reference result = printing.pass_on(PySequence_Fast_ITEMS(all.get()), count, names.get());
  if (result) note_print(pieces.get(), is_error);
  return result.release();
}

}  // namespace

MessagePermit::MessagePermit() {
  if (!extras().has_budget) return;
  is_granted_ = tw_may_add_message();
  if (is_granted_) start_ = tw_ticks();
}

MessagePermit::~MessagePermit() {
  if (start_ != 0) tw_charge_message(tw_ticks() - start_);
}

void add_message(const std::string& kind, const NoteList& notes) {
  tw_noted_instant(tw_intern(TW_ANNOTATION, as_text(kind), {}, 0), as_text(notes.bytes()));
}

void note_log_record(PyFrameObject* frame) {
  constexpr Py_ssize_t kLongestLevelName = 20;
  const MessagePermit permit;
  if (!permit) return;
  const Reference record = frame == nullptr ? nullptr : variable_at(frame, 1);
  const auto field = [&record](const char* name) { return stored_attribute(record.get(), name); };
  // A formatter leaves its work in `message`. Formatting it here would run the job's `__str__`.
  Reference message = field("message");
  NoteList notes;
  if (!message) {
    message = field("msg");
    const Reference values = field("args");
    if (values && (!PyTuple_Check(values.get()) || PyTuple_GET_SIZE(values.get()) != 0)) {
      notes.add("values", describe_value(values.get()));
    }
  }
  if (!message) return;
  notes.add("message", PyUnicode_Check(message.get()) ? clipped(message.get(), kLongestLine)
                                                      : describe_value(message.get()));
  notes.add("logger", clipped(field("name").get(), kLongestName));
  notes.add("where", clipped(field("pathname").get(), kLongestName) + ":" +
                         describe_value(field("lineno").get()));
  add_message("log " + clipped(field("levelname").get(), kLongestLevelName), notes);
}

bool record_prints(bool wanted) {
  records_prints = wanted;
  if (!wanted) return true;
  if (tee_type == nullptr) tee_type = make_tee_type();
  return tee_type != nullptr &&
         printing.install(loaded_module("builtins").get(), "print", print_and_record);
}

}  // namespace tracewick::cpython
