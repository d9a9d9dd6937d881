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
# Of Python's time. With tracemalloc, pyperformance's programs take 3.2 times as long in the median.
SHARE_OF_TRACEMALLOC = 0.7
SHARE_OF_OTHER_MODES = 0.5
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


def _checks_a_step(loops: list[Loop], tables: Report) -> float:
    rows = [row for row in tables["operators"] if row["role"] == "nan_check"]
    steps = sum(loop.row["steps"] for loop in loops if loop.row) or len(loops) or 1
    # A job may call one of the two by itself.
    return sum(row["total_ns"] for row in rows) / steps if len(rows) > 1 else 0


def _cost(mode: str, checks_a_step: float, loop: Loop) -> float:
    if mode == "anomaly_detection":
        return sum(map(own_time, loop.of_kind("anomaly_check"))) + checks_a_step * (loop.steps or 1)
    # Nothing measures the others, so this is an estimate from the time that each slows.
    if mode not in _modes(loop) or loop.steps < FEWEST_STEPS:
        return 0
    if mode == "launch_blocking":
        return loop.gpu_idle or 0
    share = SHARE_OF_TRACEMALLOC if mode == "tracemalloc" else SHARE_OF_OTHER_MODES
    return share * loop.part("collective_ns" if mode == "distributed_debug" else "python_ns")


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    checks = _checks_a_step(loops, tables)
    for mode, (problem, cure) in MODES.items():
        claim = largest(loops, partial(_cost, mode, checks), DEBUGGING_SHARE)
        if claim is None:
            continue
        is_measured = mode == "anomaly_detection"
        cost = f"{'' if is_measured else 'roughly '}{claim.share()} of the loop"
        yield claim.finding(
            "debugging_mode",
            f"{problem}, which takes {cost}. {cure}",
            "" if is_measured else "that is an estimate, since the trace has no step without it",
        )
