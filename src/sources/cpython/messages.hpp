#pragma once

// Lines of `logging` and `print` as instants, made from the text that the job itself produced.

#include <cstdint>
#include <string>

#include "sources/cpython/frames.hpp"
#include "sources/cpython/value_text.hpp"

namespace tracewick::cpython {

/// Says whether the budget has room for a message. Its lifetime is charged to the budget.
class MessagePermit {
 public:
  MessagePermit();
  MessagePermit(const MessagePermit&) = delete;
  MessagePermit& operator=(const MessagePermit&) = delete;
  ~MessagePermit();

  explicit operator bool() const { return is_granted_; }

 private:
  bool is_granted_ = true;
  std::uint64_t start_ = 0;
};

/// `kind` is interned, so there must be few distinct kinds.
void add_message(const std::string& kind, const NoteList& notes);
/// `frame` is that of `Logger.callHandlers`, which is about to return.
void note_log_record(PyFrameObject* frame);
/// `print` stays the same object, so compilers that know it by identity still do.
/// False if it is not the built-in function any more.
bool record_prints(bool wanted);

}  // namespace tracewick::cpython
