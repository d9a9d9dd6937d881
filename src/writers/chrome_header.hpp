#pragma once

#include <span>
#include <string>

#include "writers/addresses.hpp"
#include "writers/selection.hpp"

namespace tracewick::writers {

/// The members that precede `traceEvents`, each followed by a comma. `tracewick` holds what
/// events cannot carry; docs/exporting.md specifies it.
std::string chrome_header(const Selection& selection, std::span<const Addresses> addresses);

}  // namespace tracewick::writers
