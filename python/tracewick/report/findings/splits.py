"""Selects the rows of the time split in which host time delays a step."""

from __future__ import annotations

from tracewick.report.model.rows import by_process, lacks_gpu_records, steady
from tracewick.report.model.steps import of_loops, with_split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Literal

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import CriticalPathRow, HistoryRow, Report, TimeSplitRow

    SplitRow = HistoryRow | TimeSplitRow | CriticalPathRow


def _from_samples(loop: Loop) -> list[HistoryRow]:
    """Estimates the time split from the loop's samples.

    A budget records only a few steps in full, and those would miss an occasional wait.
    """

    def part(row: HistoryRow, *kinds: str) -> int:
        return (
            row["duration_ns"] * sum(one["total_ns"] for one in loop.of_kind(*kinds)) // loop.time
        )

    return [
        {
            **row,
            "split_ns": row["duration_ns"],
            "split_steps": row["steps"],
            "data_ns": part(row, "data", "loader_restart"),
            "gc_ns": part(row, "gc", "explicit_gc"),
        }
        for row in loop.history
    ]


def splits_of(tables: Report, loops: list[Loop]) -> list[Sequence[SplitRow]]:
    """Returns each process's rows. With a GPU, only time on the critical path counts."""
    if any(loop.is_sampled for loop in loops) and all(loop.costs and loop.time for loop in loops):
        return [_from_samples(loop) for loop in loops]
    is_whole = not tables["loops"] or not lacks_gpu_records(tables)
    paths = tables["critical_path"] if is_whole else []
    on_gpu = {row["process"] for row in paths}
    splits: list[Sequence[SplitRow]] = [steady(rows) for rows in by_process(paths)]
    splits += (with_split(rows) for rows in of_loops(tables) if rows[0]["process"] not in on_gpu)
    return splits or [[row] for row in tables["time_split"]]


def cost_of(row: SplitRow, part: Literal["data_ns", "gc_ns"]) -> int:
    """Without a critical path, the host can have cost at most the time that the GPU was idle."""
    time = row[part] or 0
    if "gpu_idle_ns" in row and row["gpu_idle_ns"] is not None:
        return min(time, row["gpu_idle_ns"])
    return time
