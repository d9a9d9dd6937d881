#pragma once

#include <span>
#include <string>

#include "writers/addresses.hpp"
#include "writers/block_stream.hpp"
#include "writers/selection.hpp"

namespace tracewick::writers {

/// The members that precede `traceEvents`, each followed by a comma. `tracewick` holds what
/// events cannot carry; src/writers/README.md specifies it.
std::string chrome_header(const Selection& selection, std::span<const Addresses> addresses);

/// Writes `tracewickCollectives`, if there are any. It is streamed because it can be very long.
void write_collectives(const Selection& selection, BlockStream& stream);
/// The same for the histories that the recorder kept.
void write_histories(const Selection& selection, BlockStream& stream);
void write_serving(const Selection& selection, BlockStream& stream);
/// Adds the entries of `tracewickTotals` for one process, each after a comma. They must come from
/// the same reading of a live file as its events, so that member follows `traceEvents`.
void append_totals(std::string& out, std::size_t position, const trace::Names& names,
                   const trace::Omissions& omissions);

}  // namespace tracewick::writers
