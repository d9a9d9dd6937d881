"""The part of a loop's time that a rule explains, and phrases that such rules share."""

from __future__ import annotations

import re

from tracewick.report.findings.stakes import LEAST_NS, finding, place_of, seen_on
from tracewick.wording import counted, duration, located, percent, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, LoopCostRow

MOST_NAME = 80
BUILDS_MODULES = (
    r"\w+\.__init__ \(modules/|Module\.load_state_dict |load \(torch/serialization|"
    r"\w+\.from_pretrained "
)


class Claim:
    """The time that one loop loses to a problem that `affected` of the job's `loops` have."""

    def __init__(self, loop: Loop, lost: int, affected: int, loops: int) -> None:
        self.loop, self.lost, self.affected, self.loops = loop, lost, affected, loops
        self.whole = max(lost, loop.without_tracing())

    def share(self) -> str:
        return f"{self.lost / self.whole:.0%}"

    def sentence(self) -> str:
        """`12.0 ms of a 30.0 ms step (40.0%) on rank 3 (seen on 1 of 4 processes)`"""
        loop, steps = self.loop, self.loop.steps or 1
        whole = duration(self.whole / steps)
        text = f"{duration(self.lost / steps)} of {f'a {whole} step' if loop.steps else whole}"
        if self.whole < loop.time:
            text += " without tracing"
        where = seen_on(loop.owner, self.affected, self.loops)
        return f"{text} ({percent(self.lost, self.whole)}){where}"

    def finding(self, kind: str, text: str, *details: str | None) -> FindingRow:
        evidence = "; ".join(filter(None, (self.sentence(), *details)))
        rows = self.loop.history
        slowest = max(rows, key=lambda row: row["duration_ns"] / (row["steps"] or 1), default=None)
        place = place_of(slowest) if slowest else (self.loop.process, None, 0)
        return finding(kind, text, evidence, self.lost, place)


def largest(
    loops: list[Loop],
    lost_by: Callable[[Loop], float],
    least_share: float,
    least: int = LEAST_NS,
    on_host: bool = True,
) -> Claim | None:
    """Picks the loop that loses most, among those that lose at least `least_share` of their time.

    With `on_host`, the lost time is host time, and counts only up to the GPU's idle time.
    """
    losses = (
        (loop.lost(lost_by(loop)) if on_host else min(round(lost_by(loop)), loop.time), loop)
        for loop in loops
    )
    serious = [
        pair for pair in losses if pair[0] >= max(least, least_share * pair[1].without_tracing())
    ]
    if not serious:
        return None
    lost, loop = max(serious, key=lambda pair: pair[0])
    return Claim(loop, lost, len(serious), len(loops))


def code_of(row: LoopCostRow) -> str:
    """`sample (data/replay.py:21)`, or nothing."""
    if row["name"] is None:
        return ""
    name = row["name"].removesuffix(".<locals>.<genexpr>")
    return located(shorten(name, MOST_NAME), row["file"] or "", row["line"] or 0)


def builds_modules(row: LoopCostRow) -> bool:
    return is_building(row["callee"] or "")


def is_building(function: str) -> bool:
    return bool(re.match(BUILDS_MODULES, function))


def own_time(row: LoopCostRow) -> int:
    """Returns the row's time without its waits for the GIL or a CPU, which other rules report."""
    return row["total_ns"] - row["gil_ns"] - row["off_cpu_ns"]


def period_of(row: LoopCostRow) -> str:
    if row["period_steps"]:
        return f"every {counted(row['period_steps'], 'step')}".replace(
            "every 1 step", "in every step"
        )
    if row["runs"]:
        return "once" if row["runs"] == 1 else "in some steps"
    return "in some steps" if 2 * row["slow_excess_ns"] > row["total_ns"] else "in every step"
