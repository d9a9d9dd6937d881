"""The order of the text report: the answer first, the caveats last."""

from __future__ import annotations

from tracewick.text import calls, findings, gpu, kernels, overview, steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables

SECTIONS = (
    overview.headline,
    findings.findings,
    steps.step_times,
    steps.time_split,
    overview.open_calls,
    gpu.devices,
    gpu.steps,
    gpu.idle,
    gpu.critical_path,
    kernels.kernels,
    kernels.copies,
    kernels.operators,
    kernels.modules,
    gpu.memory,
    calls.functions,
    calls.operators,
    calls.other_slices,
    overview.processes,
    overview.losses,
    overview.tracing_cost,
)


def render(tables: Tables) -> str:
    return "\n".join(line for section in SECTIONS for line in section(tables)).rstrip()
