"""The table of figures that `status --watch` adds."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tracewick.report.model.ranks import ranks_named
from tracewick.report.model.rows import median
from tracewick.report.text.layout import columns, section
from tracewick.wording import byte_size, counted, duration

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tracewick.report.findings.progress import JobProgress, LoopProgress
    from tracewick.report.model.parts import Part

MOST_ROWS = 8
HEADINGS: dict[Part, str] = {
    "data_ns": "data",
    "python_ns": "Python",
    "operator_ns": "ops",
    "sync_ns": "GPU wait",
    "collective_ns": "coll. wait",
    "gc_ns": "GC",
    "compile_ns": "compile",
    "tracing_ns": "tracing",
}


class _Column(NamedTuple):
    heading: str
    values: Sequence[float | None]  # One for each loop.
    spell: Callable[[float], str]

    def known(self) -> list[float]:
        return [value for value in self.values if value is not None]


def _share(share: float) -> str:
    return f"{share:.0%}"


def _columns(job: JobProgress, shares: list[dict[Part, float]]) -> list[_Column]:
    """Leaves out the columns without data. A part that has ever taken time keeps its column."""
    loops = job["loops"]
    used = {part for loop in loops for part, time in (loop["split"] or {}).items() if time}
    always = [
        _Column("step", [loop["recent_step_ns"] for loop in loops], duration),
        _Column("stalled", [loop["stalled_ns"] for loop in loops], duration),
        *(
            _Column(heading, [own.get(part) for own in shares], _share)
            for part, heading in HEADINGS.items()
            if part in used
        ),
    ]
    optional = [
        _Column("waiting", [loop["waiting_ns"] for loop in loops], duration),
        _Column("resident", [loop["resident_bytes"] for loop in loops], byte_size),
        _Column("allocated", [loop["allocated_bytes"] for loop in loops], byte_size),
    ]
    return always + [column for column in optional if column.known()]


def _named(loop: LoopProgress) -> str:
    return f"rank {loop['rank']}" if loop["label"] is None else f"pid {loop['pid']}"


def _each_loop(loops: list[LoopProgress], table: list[_Column]) -> list[list[str]]:
    cells = [
        ["-" if value is None else column.spell(value) for value in column.values]
        for column in table
    ]
    return [[_named(loop), *row] for loop, *row in zip(loops, *cells, strict=True)]


def _spread(loops: list[LoopProgress], table: list[_Column]) -> list[list[str]]:
    """Gives each column's minimum, median and maximum, and the loops that have the extremes."""

    def cells(column: _Column) -> list[str]:
        known = column.known()
        if not known:
            return ["-", "-", "-", "", ""]
        figures = [column.spell(pick(known)) for pick in (min, median, max)]
        if figures[0] == figures[-1]:
            return [*figures, "", ""]
        return figures + [_named(loops[column.values.index(pick(known))]) for pick in (min, max)]

    titles = "least", "median", "most", "least in", "most in"
    return [list(row) for row in zip(titles, *map(cells, table), strict=True)]


def figures(job: JobProgress, shares: list[dict[Part, float]], is_first: bool) -> list[str]:
    """`shares` has the split of each loop."""
    loops = job["loops"]
    if not loops:
        return []
    table = _columns(job, shares)
    rows = _each_loop(loops, table) if len(loops) <= MOST_ROWS else _spread(loops, table)
    header = ["", *(column.heading for column in table), ""]
    lines = columns(header, ([*row, ""] for row in rows))
    if (missing := job["missing_ranks"]) is not None:
        lines.append(f"missing: {ranks_named(missing) if missing else 'no rank'}")
    are_ranks = all(loop["label"] is None for loop in loops)
    who = counted(len(loops), "rank" if are_ranks else "process")
    return section(f"{who}, split since {'the start' if is_first else 'the last refresh'}", lines)
