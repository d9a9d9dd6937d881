"""Figures derived from the report's tables on steps."""

from __future__ import annotations

from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import by_process, median, steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.parts import Part
    from tracewick.report.model.tables import HistoryRow, LoopRow, Report, TimeSplitRow

# Loops whose median steps differ by more than this factor are not parts of one loop.
SAME_LOOP_FACTOR = 1.25


def with_split(rows: list[HistoryRow]) -> list[HistoryRow]:
    """Returns the rows in which the time split of at least one step is known."""
    return [row for row in rows if row["split_steps"]]


def of_loops(tables: Report) -> list[list[HistoryRow]]:
    """The steady rows of each loop's history."""
    return [steady(rows) for rows in by_process(tables["history"]) if rows[0]["steps"]]


def keep_pace(loops: list[LoopRow]) -> bool:
    medians = [loop["median_ns"] for loop in loops]
    return max(medians) <= SAME_LOOP_FACTOR * min(medians)


def main_loops(tables: Report) -> list[LoopRow]:
    """Returns the longest loop, with the other ranks or else the loops of a similar step time."""
    longest = max(tables["loops"], key=lambda loop: loop["steps"] * loop["median_ns"])
    if longest["rank"] is not None:
        return [loop for loop in tables["loops"] if loop["rank"] is not None]
    return [loop for loop in tables["loops"] if keep_pace([longest, loop])]


def main_rows(tables: Report) -> list[HistoryRow]:
    """The steady rows of the main loops."""
    processes = {loop["process"] for loop in main_loops(tables)} if tables["loops"] else set()
    return steady([row for row in tables["history"] if row["process"] in processes])


def median_step(loops: list[LoopRow]) -> float:
    return median(loop["median_ns"] for loop in loops)


def idles(tables: Report) -> bool:
    """Whether some loop waits for work, as a server's does."""
    return any(row["idle_ns"] for rows in of_loops(tables) for row in rows)


def changes_thread(tables: Report) -> bool:
    """Whether no thread runs the main loop, as in a server with a thread for each request."""
    return bool(tables["loops"]) and main_loops(tables)[0]["changes_thread"]


def mean_parts(rows: Sequence[HistoryRow]) -> dict[Part, float]:
    """Returns the time split of the mean step, without the time spent waiting for work.

    Compilation counts only if no step is steady.
    """
    steps = sum(row["split_steps"] for row in rows) or 1
    parts = {key: sum(row[key] or 0 for row in rows) / steps for key in PARTS}
    parts["python_ns"] -= mean_idle_time(rows)
    if any(row["steady_steps"] for row in rows):
        parts["compile_ns"] = 0
    return parts


def mean_idle_time(rows: Sequence[HistoryRow]) -> float:
    return sum(row["idle_ns"] or 0 for row in rows) / (sum(row["split_steps"] for row in rows) or 1)


def run_time(tables: Report) -> int:
    return max(row["duration_ns"] for row in tables["processes"])


def busiest_process(tables: Report) -> TimeSplitRow:
    """Returns the process with the most time in operators, or else in other work."""
    work = {
        row["process"]: row["whole_ns"] for row in tables["culprits"] if row["kind"] == "hot_spot"
    }
    return max(
        tables["time_split"],
        key=lambda row: (row["operator_ns"] or 0, work.get(row["process"], 0), row["duration_ns"]),
    )
