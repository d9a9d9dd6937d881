// The table behind include/tracewick/tracewick.h.

#include <cstring>

#include "recorder/api.h"
#include "tracewick/tracewick.h"

namespace {

tw_name* inner(const tracewick_name* name) {
  return reinterpret_cast<tw_name*>(const_cast<tracewick_name*>(name));
}

const tracewick_name* intern(tw_category category, const char* text) {
  return reinterpret_cast<tracewick_name*>(tw_intern(category, {text, std::strlen(text)}, {}, 0));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it only takes addresses.
extern "C" [[gnu::visibility("default")]] const tracewick_functions tracewick_functions_v1 = {
    .span_name = [](const char* text) { return intern(TW_ANNOTATION, text); },
    .counter_name = [](const char* text) { return intern(TW_COUNTER, text); },
    .begin =
        [](const tracewick_name* name) {
          return tw_epoch() == 0 ? 0 : tw_begin_range(inner(name));
        },
    .end = tw_end_range,
    .instant = [](const tracewick_name* name) { tw_instant(inner(name)); },
    .counter = [](const tracewick_name* name, double value) { tw_counter(inner(name), value); },
};
