"""The finding on a loop that waits for the GIL."""

from __future__ import annotations

from tracewick.report.findings.claims import largest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

GIL_SHARE = 0.15
# This is about ten samples of the thread's state.
LEAST_SAMPLED_NS = 80_000_000


def find(_: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    claim = largest(
        loops, lambda loop: loop.state["gil_ns"] if loop.state else 0, GIL_SHARE, LEAST_SAMPLED_NS
    )
    if claim is None or claim.loop.state is None:
        return
    holder = claim.loop.state["gil_holder"] or "another thread"
    yield claim.finding(
        "gil",
        f"The loop waits for the GIL for {claim.share()} of its time, while {holder} holds it. "
        "Move that work to another process, or do less of it.",
        "the loop must win the GIL back after each operator, so operators only look slow",
    )
