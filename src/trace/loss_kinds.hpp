#pragma once

#include <array>
#include <string_view>

namespace tracewick::trace {

struct LossKind {
  std::string_view kind;     ///< Public: it appears in JSON and in recordings.
  std::string_view meaning;  ///< Follows the count in a report, and says what to do.
};

/// Everything that can be dropped, guessed or repaired, anywhere in the product.
inline constexpr auto kLossKinds = std::to_array<LossKind>({
    // While recording.
    {"ring_overwritten",
     "older events were overwritten, so totals cover only the rest; raise --max-size"},
    {"milestones_overwritten", "older step marks and clock samples were overwritten"},
    {"compilations_overwritten", "records of older compilations were overwritten"},
    {"collectives_overwritten", "records of older collectives were overwritten"},
    {"collectives_missing", "processes recorded no collectives; the job's stderr says why"},
    {"compile_hooks_missing",
     "hooks into torch.compile or vLLM do not fit this release; the job's stderr says which"},
    {"no_space", "events were dropped because the trace file could not grow; free some disk"},
    {"names_dropped", "names did not fit in the name table; their events appear as (unnamed)"},
    {"text_truncated", "names or arguments were cut to 12,000 bytes"},
    {"counter_not_a_number", "counter values could not be converted to one number"},
    {"filtered_short", "calls and operators were shorter than --min-duration"},
    {"filtered_deep", "calls were deeper than --max-depth"},
    {"filtered_names", "functions and operators were left out by --include or --exclude"},
    {"stack_repaired", "calls never reported their end and were closed with their caller"},
    {"clock_went_back", "events were stamped before their predecessor and moved up to it"},
    {"python_hook_displaced",
     "times another profiler took a thread's profile hook; its calls are missing meanwhile"},
    {"operators_from_fallback",
     "processes took operators from torch.profiler, which sees one thread and loses its last "
     "second in a crash; see `tracewick doctor`"},
    {"operators_missing", "processes recorded no operators for a time; see `tracewick doctor`"},
    {"source_failed", "sources of events stopped after an error that the job's stderr shows"},
    {"buffered_writes",
     "processes could not map their file and may lack their last 0.2 s if they were killed"},

    // While reading our own format.
    {"damaged_chunks", "pieces of a trace file were cut off, damaged or overwritten while read"},
    {"unreadable_files", "process files had no usable header and were skipped"},
    {"unknown_frames", "calls on a very deep stack lost their name when the ring wrapped"},
    {"unknown_records", "records come from a newer tracewick; upgrade to see them"},

    // While reading other formats.
    {"cut_off_files", "files end before their JSON does; the events up to there were read"},
    {"damaged_events", "events were cut off, beyond repair or without a time, and were left out"},
    {"mended_events",
     "events had unescaped quotes, backslashes, control characters or invalid UTF-8, and were "
     "repaired"},
    {"bad_durations", "events had a negative or no duration, and count as taking no time"},
    {"unmatched_ends", "end events had no begin, and were left out"},
    {"unsupported_events",
     "events are of kinds that tracewick does not use, such as flow arrows and object snapshots"},
    {"arguments_dropped",
     "events lost their arguments, because the file has too many distinct ones"},
});

}  // namespace tracewick::trace
