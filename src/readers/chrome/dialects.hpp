#pragma once

#include <string>
#include <string_view>

#include "trace/names.hpp"

/// How each producer spells its categories and names.
namespace tracewick::readers::chrome {

trace::Name name_of(const std::string& category, std::string text);

/// Whether events of this category are drawn on an accelerator's stream.
bool is_on_device(const trace::Name& name);

/// VizTracer writes a call when it returns.
bool writes_children_first(std::string_view category);

/// Whether Kineto uses this name to draw the window in which it recorded.
bool marks_profiler_window(const trace::Name& name);

/// Whether a process's name or label is that of a device, such as `GPU 0`, `GPU2` or `MTIA 17`.
bool names_a_device(std::string_view label);

}  // namespace tracewick::readers::chrome
