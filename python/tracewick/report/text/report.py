"""The order of the whole text report: the answer first, the caveats last."""

from __future__ import annotations

from tracewick.report.text import (
    alike,
    answer,
    calls,
    collectives,
    compiling,
    findings,
    gpu,
    history,
    kernels,
    loop,
    memory,
    omissions,
    overview,
    serving,
    start_up,
    steps,
    stragglers,
    unreadable,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

SECTIONS = (
    findings.first,
    answer.answer,
    findings.others,
    overview.headline,
    unreadable.unreadable,
    omissions.unanalysed,
    collectives.mismatches,
    stragglers.stragglers,
    serving.requests,
    serving.engine_steps,
    steps.step_times,
    steps.time_split,
    loop.own_code,
    loop.background_threads,
    history.history,
    collectives.waits,
    collectives.collectives,
    collectives.caveats,
    compiling.unfinished,
    overview.open_calls,
    start_up.start_up,
    start_up.phases,
    compiling.total,
    compiling.graphs,
    compiling.recompiles,
    compiling.graph_breaks,
    compiling.failures,
    compiling.rank_differences,
    gpu.devices,
    gpu.steps,
    gpu.idle,
    gpu.critical_path,
    kernels.kernels,
    kernels.copies,
    kernels.operators,
    kernels.modules,
    memory.peaks,
    memory.at_peak,
    memory.at_end,
    calls.functions,
    calls.modules,
    calls.operators,
    calls.runtime_calls,
    calls.other_slices,
    serving.spans,
    alike.processes,
    collectives.clocks,
    omissions.left_out,
    omissions.snapshots,
    overview.losses,
    overview.tracing_cost,
)


def render(tables: Report) -> str:
    return "\n".join(line for section in SECTIONS for line in section(tables)).rstrip()
