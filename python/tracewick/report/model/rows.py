"""Grouping and picking rows of any table."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Sequence
    from typing import TypeAlias, TypedDict, TypeVar

    from tracewick.report.model.tables import (
        CriticalPathRow,
        Diff,
        GpuRow,
        GpuStepRow,
        HistoryRow,
        ProcessRow,
        Report,
        StatusRow,
        StepRow,
        TimeSplitRow,
    )

    class Owned(TypedDict):
        process: int
        pid: int
        rank: int | None

    class OfStep(TypedDict):
        warm_up: bool

    # Rows that cover a stretch of a process's, or a device's, time.
    Timed: TypeAlias = StepRow | HistoryRow | TimeSplitRow | CriticalPathRow | GpuRow | GpuStepRow
    Row = TypeVar("Row")
    OwnedRow = TypeVar("OwnedRow", bound=Owned)
    SteppedRow = TypeVar("SteppedRow", bound=OfStep)


def median(values: Iterable[float]) -> float:
    # The statistics module takes longer to import than a small report takes to make.
    ordered = sorted(values)
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    """Groups the rows by `key`. The groups are in the order of their first rows."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def by_process(rows: Iterable[OwnedRow]) -> list[list[OwnedRow]]:
    return grouped(rows, lambda row: row["process"])


def ranks_of(rows: Iterable[Owned]) -> set[int]:
    return {rank for row in rows if (rank := row["rank"]) is not None}


def pid_of(row: Owned, tables: Report) -> str:
    """Names a process by its pid, and adds its host or its id if the pid is not unique.

    Pids repeat across containers, and across the programs that one process executes in turn.
    """
    hosts = {one["process"]: one["host"] for one in tables["processes"] if one["pid"] == row["pid"]}
    text, host = f"pid {row['pid']}", hosts.pop(row["process"], "")
    if not hosts:
        return text
    is_told_by_host = host and host not in hosts.values()
    return f"{text} on {host}" if is_told_by_host else f"{text} [process {row['process']}]"


def owner_of(row: Owned, tables: Report) -> str:
    return pid_of(row, tables) if row["rank"] is None else f"rank {row['rank']}"


def are_dumps(processes: Sequence[ProcessRow | StatusRow]) -> bool:
    return bool(processes) and all(row["is_dump"] for row in processes)


def time_covered(processes: list[ProcessRow]) -> int:
    # A dump without entries has no time.
    processes = [row for row in processes if row["start_ns"] or not row["is_dump"]] or processes
    end = max(row["start_ns"] + row["duration_ns"] for row in processes)
    start = min(row["start_ns"] for row in processes)
    return end - start


def first_windows(processes: list[ProcessRow]) -> dict[int, int]:
    """Maps each `process` to the id of the first profiler window of the same process."""
    return {row["process"]: row["first_window"] for row in processes}


def has_loss(tables: Report | Diff, kind: str) -> bool:
    return any(row["kind"] == kind for row in tables["losses"])


def has_sampled_steps(tables: Report) -> bool:
    """Whether a budget left the detail out of some steps."""
    return any(row["kind"] == "operators" for row in tables["gaps"])


def lacks_gpu_records(tables: Report) -> bool:
    return has_loss(tables, "gpu_overwritten") or has_loss(tables, "gpu_sampled")


def steady(steps: list[SteppedRow]) -> list[SteppedRow]:
    """Returns the steps after the warm-up, or all steps if there are no others."""
    return [step for step in steps if not step["warm_up"]] or steps


def length_of(row: Timed) -> int:
    return row["span_ns"] if "span_ns" in row else row["duration_ns"]


def step_of(row: Timed) -> int | None:
    if "first_step" in row:
        return row["first_step"]
    return row["step"] if "step" in row else None  # noqa: SIM401 (`get` loses the type)


def split_time(row: Timed) -> int:
    """Returns the time that the row's split covers.

    A history row may mix steady steps with steps that compile; its compile time is then left out.
    """
    if "split_ns" not in row:
        return length_of(row)
    return row["split_ns"] - (row["compile_ns"] or 0 if row["steady_steps"] else 0)


def split_steps(row: Timed) -> int:
    return row["split_steps"] if "split_steps" in row else 1  # noqa: SIM401
