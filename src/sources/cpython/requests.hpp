#pragma once

// Requests to an inference server: those that the job marks, and what all sources of them share.

#include <Python.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "recorder/serving.hpp"

namespace tracewick::cpython {

/// A request that has begun. It does nothing outside the recording in which it began.
class OpenRequest {
 public:
  /// The request arrived `earlier_ns` ago.
  void begin(tw_request_source source, std::string_view name, std::int64_t earlier_ns = 0);
  [[nodiscard]] bool is_open() const;
  /// This thread begins to work on it. Only the first call ends its time in the queue.
  void schedule(std::uint64_t now);
  /// Like `schedule`, for a request whose time in the queue is unknown.
  void work_here();
  void add_tokens(std::int64_t count, std::uint64_t now);
  void forget_tokens();
  void end(std::string_view name, bool failed);

  tw_request record;
  bool has_marked_tokens = false;  ///< The job counts them itself.

 private:
  std::uint32_t epoch_ = 0;
};

/// Adds the type `Request`, and watches the serving libraries. False, with an exception set, on
/// failure.
bool define_requests(PyObject* module);
/// The request of the innermost `with tracewick.request()` in this context, or null unless it is
/// open. The pointer is valid until Python code runs.
OpenRequest* marked_request();

/// Nothing unless it is an `int` that is not negative.
std::optional<std::int64_t> as_count(PyObject* number);

}  // namespace tracewick::cpython
