#include "writers/export.hpp"

#include <system_error>

#include "trace/error.hpp"
#include "writers/formats.hpp"

namespace tracewick::writers {
namespace {

Packing packing_of(Format format) {
  if (format == Format::kPerfetto) return Packing::kPerfettoPackets;
  return format == Format::kChromeGzip ? Packing::kGzip : Packing::kPlain;
}

}  // namespace

Exported export_trace(const trace::Trace& trace, const Cut& cut, Format format,
                      const std::filesystem::path& output, trace::Progress& progress) {
  for (const trace::PartSource& source : trace) {
    std::error_code absent;
    if (std::filesystem::equivalent(source.path, output, absent)) {
      throw trace::FileError(output, "is part of the trace being exported", "Give -o another name");
    }
  }
  // First, so that a bad path is found before a large trace is read.
  OutputFile file(output);
  Selection selection(trace, cut, output, progress);
  BlockStream stream(file, packing_of(format));
  if (format == Format::kPerfetto) {
    write_perfetto(selection, stream);
  } else if (format == Format::kFolded) {
    write_folded(selection, stream);
  } else {
    write_chrome(selection, stream);
  }
  if (selection.slices() == 0 && cut.limits_time()) {
    throw trace::FileError(output, "not written, because the trace holds no events in that time",
                           "Widen the cut; `tracewick report` says if events were overwritten");
  }
  stream.finish();
  file.commit();
  return {selection.excerpts().size(), selection.slices(), selection.losses()};
}

}  // namespace tracewick::writers
