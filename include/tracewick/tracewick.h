#ifndef TRACEWICK_TRACEWICK_H
#define TRACEWICK_TRACEWICK_H

/* Spans, instants and counters from C and C++.
 *
 * There is nothing to link (but -ldl before glibc 2.34). The header finds the recorder that Python
 * has loaded, through `tracewick run` or `import tracewick`, when a name is made. Without one, the
 * name is inert and each use of it is a test and a branch. All functions are thread-safe. */

/* NOLINTBEGIN(modernize-*): C. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tracewick_name tracewick_name;

/* Not for direct use. */
typedef struct {
  const tracewick_name* (*span_name)(const char* text);
  const tracewick_name* (*counter_name)(const char* text);
  uint64_t (*begin)(const tracewick_name* name);
  void (*end)(uint64_t token);
  void (*instant)(const tracewick_name* name);
  void (*counter)(const tracewick_name* name, double value);
} tracewick_functions;

/* Make a label once and keep it: it is valid for the life of the process. */
typedef struct {
  const tracewick_functions* functions;
  const tracewick_name* name;
} tracewick_label;

typedef struct {
  const tracewick_functions* functions;
  uint64_t token;
} tracewick_span;

/* Not for direct use. */
static inline tracewick_label tracewick_make_label_(const char* text, int for_counter) {
  tracewick_label label = {NULL, NULL};
  void* const recorder = dlopen("libtracewick.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (recorder) {
    label.functions = (const tracewick_functions*)dlsym(recorder, "tracewick_functions_v1");
  }
  if (label.functions) {
    label.name = (for_counter ? label.functions->counter_name : label.functions->span_name)(text);
  }
  return label;
}

/* For spans and instants. The text is copied. */
static inline tracewick_label tracewick_span_label(const char* text) {
  return tracewick_make_label_(text, 0);
}

static inline tracewick_label tracewick_counter_label(const char* text) {
  return tracewick_make_label_(text, 1);
}

static inline tracewick_span tracewick_begin(tracewick_label label) {
  const tracewick_span span = {label.functions,
                               label.functions ? label.functions->begin(label.name) : 0};
  return span;
}

/* Spans need not nest, and any thread may end one. */
static inline void tracewick_end(tracewick_span span) {
  if (span.token) span.functions->end(span.token);
}

static inline void tracewick_instant(tracewick_label label) {
  if (label.functions) label.functions->instant(label.name);
}

static inline void tracewick_counter(tracewick_label label, double value) {
  if (label.functions) label.functions->counter(label.name, value);
}
/* NOLINTEND(modernize-*) */

#endif
