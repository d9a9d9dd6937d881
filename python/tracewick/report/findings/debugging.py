"""The finding on a debugging mode that was left on."""

from __future__ import annotations

from functools import partial

from tracewick.report.findings.claims import largest, own_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

DEBUGGING_SHARE = 0.10
# A profiler around a shorter loop is there on purpose.
FEWEST_STEPS = 20
# The operators with which anomaly detection checks each gradient.
CHECKS = ("aten::isnan", "aten::_is_any_true")
MODES = {
    "anomaly_detection": (
        "Autograd's anomaly detection is on: each operator saves a stack, and each gradient is "
        "checked for NaN",
        "Remove torch.autograd.set_detect_anomaly(True) or detect_anomaly.",
    ),
    "launch_blocking": (
        "CUDA_LAUNCH_BLOCKING=1 makes the host wait for each kernel",
        "Unset it.",
    ),
    "distributed_debug": (
        "TORCH_DISTRIBUTED_DEBUG=DETAIL adds a barrier and checks to each collective",
        "Unset it.",
    ),
    "tracemalloc": (
        "tracemalloc is on, and slows each of Python's allocations",
        "Remove tracemalloc.start() or PYTHONTRACEMALLOC.",
    ),
    "python_tracer": (
        "A debugger, profiler or coverage tool traces Python (sys.settrace, sys.setprofile or "
        "cProfile)",
        "Run without it.",
    ),
    "torch_profiler": (
        "torch.profiler is on for the whole loop",
        "Remove it, or give it a schedule of a few steps.",
    ),
}


def _modes(loop: Loop) -> list[str]:
    return loop.state["debug_modes"].split(",") if loop.state else []


def _anomaly_cost(loop: Loop, loops: list[Loop], tables: Report) -> float:
    stacks = sum(map(own_time, loop.of_kind("anomaly_check")))
    checks = [row for row in tables["operators"] if row["name"] in CHECKS]
    if not (stacks or len(checks) == len(CHECKS) or "anomaly_detection" in _modes(loop)):
        return 0
    steps = sum(one.row["steps"] for one in loops if one.row) or 1
    return stacks + sum(row["total_ns"] for row in checks) * (loop.steps or 1) / steps


def _cost(mode: str, loop: Loop, loops: list[Loop], tables: Report) -> float:
    if mode == "anomaly_detection":
        return _anomaly_cost(loop, loops, tables)
    # Nothing measures the others, so this is an estimate from the time that each slows.
    if mode not in _modes(loop) or loop.steps < FEWEST_STEPS:
        return 0
    if mode == "launch_blocking":
        return loop.gpu_idle or 0
    return loop.part("collective_ns" if mode == "distributed_debug" else "python_ns") / 2


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    for mode, (problem, cure) in MODES.items():
        claim = largest(loops, partial(_cost, mode, loops=loops, tables=tables), DEBUGGING_SHARE)
        if claim is None:
            continue
        is_measured = mode == "anomaly_detection"
        cost = f"{'' if is_measured else 'roughly '}{claim.share()} of the loop"
        yield claim.finding(
            "debugging_mode",
            f"{problem}, which takes {cost}. {cure}",
            "" if is_measured else "that is an estimate, since the trace has no step without it",
        )
