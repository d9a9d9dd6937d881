#pragma once

#include "tracewick/tracewick.h"

namespace tracewick {

/// A span that lasts as long as this object.
class Scope {
 public:
  explicit Scope(tracewick_label label) : span_(tracewick_begin(label)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { tracewick_end(span_); }

 private:
  tracewick_span span_;
};

}  // namespace tracewick

#define TRACEWICK_PASTE_(a, b) a##b
#define TRACEWICK_LOCAL_(name, line) TRACEWICK_PASTE_(name, line)

/// A span from here to the end of the block. `text` is read on the first pass only.
#define TRACEWICK_SCOPE(text)                                                 \
  static const tracewick_label TRACEWICK_LOCAL_(tracewick_label_, __LINE__) = \
      tracewick_span_label(text);                                             \
  const ::tracewick::Scope TRACEWICK_LOCAL_(                                  \
      tracewick_scope_, __LINE__)(TRACEWICK_LOCAL_(tracewick_label_, __LINE__))
