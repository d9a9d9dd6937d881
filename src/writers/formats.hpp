#pragma once

#include "writers/block_stream.hpp"
#include "writers/selection.hpp"

namespace tracewick::writers {

void write_chrome(Selection& selection, BlockStream& stream);
void write_perfetto(Selection& selection, BlockStream& stream);
void write_folded(Selection& selection, BlockStream& stream);

}  // namespace tracewick::writers
