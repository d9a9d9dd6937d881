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
# A profiler around fewer steps than this is there on purpose.
FEWEST_STEPS = 20
# The share of Python's time that each mode takes, and the time that torch.profiler adds to an
# operator. They were measured on a transformer, an MLP and a loop of plain Python, with each mode
# switched on and off in turn.
SHARE_OF_TRACEMALLOC = 0.68
SHARE_OF_TRACEMALLOC_STACKS = 0.86
SHARE_OF_A_TRACER = 0.3
SHARE_OF_PROFILERS_STACKS = 0.5
PROFILED_OPERATOR_NS = 1000
# A barrier and a check come before each collective.
SHARE_OF_DISTRIBUTED_DEBUG = 0.5
MODES = {
    "anomaly_detection": (
        "Autograd's anomaly detection is on: each operator saves a stack, and each gradient is "
        "checked for NaN",
        "Switch it off: search for detect_anomaly.",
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


def _a_step(total: int, loops: list[Loop]) -> float:
    return total / (sum(loop.row["steps"] for loop in loops if loop.row) or len(loops) or 1)


def _checks_a_step(loops: list[Loop], tables: Report) -> float:
    rows = [row for row in tables["operators"] if row["role"] == "nan_check"]
    # Anomaly detection uses two such operators. A job may call one of them for its own reasons.
    return _a_step(sum(row["total_ns"] for row in rows), loops) if len(rows) > 1 else 0


def _estimate(mode: str, operators_a_step: float, loop: Loop) -> float:
    """Estimates a mode's cost from the kind of time that it slows.

    The cost cannot be measured, since the trace has no step without the mode.
    """
    modes, python = _modes(loop), loop.part("python_ns")
    if mode not in modes or loop.steps < FEWEST_STEPS:
        return 0
    if mode == "launch_blocking":
        return loop.gpu_idle or 0
    if mode == "distributed_debug":
        return SHARE_OF_DISTRIBUTED_DEBUG * loop.part("collective_ns")
    if mode == "tracemalloc":
        keeps_stacks = "tracemalloc_stacks" in modes
        return python * (SHARE_OF_TRACEMALLOC_STACKS if keeps_stacks else SHARE_OF_TRACEMALLOC)
    # With with_stack=True, torch.profiler is the tracer.
    if mode == "python_tracer":
        return 0 if is_profiled(loop) else SHARE_OF_A_TRACER * python
    in_stacks = SHARE_OF_PROFILERS_STACKS * python if "python_tracer" in modes else 0
    return in_stacks + PROFILED_OPERATOR_NS * operators_a_step * loop.steps


def _anomaly_cost(checks_a_step: float, loop: Loop) -> float:
    return sum(map(own_time, loop.of_kind("anomaly_check"))) + checks_a_step * (loop.steps or 1)


def is_profiled(loop: Loop) -> bool:
    return "torch_profiler" in _modes(loop)


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    checks = _checks_a_step(loops, tables)
    operators = _a_step(sum(row["calls"] for row in tables["operators"]), loops)
    for mode, (problem, cure) in MODES.items():
        is_measured = mode == "anomaly_detection"
        lost_by = (
            partial(_anomaly_cost, checks) if is_measured else partial(_estimate, mode, operators)
        )
        if (claim := largest(loops, lost_by, DEBUGGING_SHARE)) is None:
            continue
        cost = f"{'' if is_measured else 'roughly '}{claim.share()} of the loop"
        yield claim.finding(
            "debugging_mode",
            f"{problem}, which takes {cost}. {cure}",
            "" if is_measured else "that is an estimate, since the trace has no step without it",
        )
