"""The finding on memory that grows with every step."""

from __future__ import annotations

from itertools import pairwise

from tracewick.report.findings.stakes import finding, place_of
from tracewick.wording import byte_size, counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Literal

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

    Gauge = Literal["resident_bytes", "allocated_bytes"]

GAUGES: dict[Gauge, str] = {
    "allocated_bytes": "Tensors' memory",
    "resident_bytes": "Resident memory",
}
FEWEST_STEPS = 20
LEAST_BYTES = 48 * 2**20
LEAST_GROWTH = 0.08
# A cache levels off, so each fifth of the run but the first must add this much of an even share.
PARTS = 5
LEAST_PACE = 0.4


def _levels(loop: Loop, gauge: Gauge) -> list[tuple[int, int]]:
    """A step and the highest size until then, at the end of each part of the run."""
    known = [
        ((row["first_step"] or 0) + row["steps"], size)
        for row in loop.history
        if (size := row[gauge])
    ]
    if loop.steps < FEWEST_STEPS or len(known) < 2 * PARTS:
        return []
    ends = (len(known) * part // PARTS for part in range(1, PARTS + 1))
    return [(known[end - 1][0], max(size for _, size in known[:end])) for end in ends]


def _growth(levels: list[tuple[int, int]]) -> int:
    """0 unless it is steady and large."""
    if not levels:
        return 0
    growth = levels[-1][1] - levels[0][1]
    rises = [later[1] - earlier[1] for earlier, later in pairwise(levels)]
    is_steady = min(rises) >= LEAST_PACE * growth / len(rises)
    return growth if is_steady and growth >= max(LEAST_BYTES, LEAST_GROWTH * levels[0][1]) else 0


def grows(loop: Loop) -> bool:
    return bool(_growth(_levels(loop, "resident_bytes")))


def find(_: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    for gauge, subject in GAUGES.items():
        growing = [(loop, levels) for loop in loops if _growth(levels := _levels(loop, gauge))]
        if not growing:
            continue
        loop, levels = max(growing, key=lambda pair: _growth(pair[1]))
        (first_step, first), (last_step, last) = levels[0], levels[-1]
        steps = last_step - first_step
        where = f" on {loop.owner}" if len(loops) > 1 else ""
        yield finding(
            "memory_growth",
            f"{subject} grows by {byte_size((last - first) / steps)} a step{where}, "
            "and does not level off. Look for a leak: a tensor that is kept or summed without "
            ".detach() or .item(), or a list or cache that only grows.",
            f"from {byte_size(first)} to {byte_size(last)} in {counted(steps, 'step')}",
            0,
            place_of(loop.history[-1]),
        )
        return
