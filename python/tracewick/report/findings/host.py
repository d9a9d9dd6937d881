"""Findings that need no GPU: data loading, garbage collection and slow steps."""

from __future__ import annotations

from tracewick.report.findings.stakes import LEAST_NS, finding, finding_of, worst
from tracewick.report.model.parts import PARTS, PATH_PARTS
from tracewick.report.model.rows import by_process, grouped, has_loss, median, owner_of, steady
from tracewick.report.model.steps import of_loops, with_split
from tracewick.wording import counted, duration, located, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Literal

    from tracewick.report.model.tables import (
        CriticalPathRow,
        FindingRow,
        HistoryRow,
        LoopRow,
        Report,
        TimeSplitRow,
    )

    SplitRow = HistoryRow | TimeSplitRow | CriticalPathRow

LOADING_SHARE = 0.10
COLLECTING_SHARE = 0.05
# Without steps the share includes start-up, and importing torch alone collects for 5 to 10%.
COLLECTING_SHARE_WITHOUT_STEPS = 0.20
SLOW_STEPS_SHARE = 0.05
# More slow steps than both of these are one of the loop's usual kinds.
RHYTHM_SHARE = 0.4
FEW_STEPS = 8


def _splits(tables: Report) -> list[Sequence[SplitRow]]:
    """Each process's steps. With a GPU, only what lies on the critical path costs time."""
    is_whole = not tables["loops"] or not has_loss(tables, "gpu_overwritten")
    paths = tables["critical_path"] if is_whole else []
    on_gpu = {row["process"] for row in paths}
    splits: list[Sequence[SplitRow]] = [steady(rows) for rows in by_process(paths)]
    splits += (with_split(rows) for rows in of_loops(tables) if rows[0]["process"] not in on_gpu)
    return splits or [[row] for row in tables["time_split"]]


def _cost_of(row: SplitRow, part: Literal["data_ns", "gc_ns"]) -> int:
    """Without a critical path, the host can have cost at most the time that the GPU was idle."""
    time = row[part] or 0
    if "gpu_idle_ns" in row and row["gpu_idle_ns"] is not None:
        return min(time, row["gpu_idle_ns"])
    return time


def largest_excess(loop: LoopRow, tables: Report) -> tuple[float, str] | None:
    """The part in which the slowest step exceeds the median most: by how much, and its label."""
    paths = steady([row for row in tables["critical_path"] if row["process"] == loop["process"]])
    for path in paths:
        if path["step"] == loop["slowest_step"]:
            return max(
                (path[key] - median(row[key] for row in paths), label)
                for key, label in PATH_PARTS.items()
            )
    for key, label in PARTS.items():
        if key == loop["slowest_part"]:
            return loop["slowest_part_excess_ns"] or 0, label
    return None


def call_in_loading(tables: Report) -> str:
    rows = [row for row in tables["culprits"] if row["kind"] == "loading"]
    if not rows:
        return ""
    time, place = max(
        (
            sum(row["duration_ns"] for row in same),
            located(same[0]["name"], same[0]["file"], same[0]["line"]),
        )
        for same in grouped(rows, lambda row: (row["name"], row["file"], row["line"]))
    )
    return f"{percent(time, sum(row['whole_ns'] for row in rows))} of loading samples is in {place}"


def _cure_for_waiting(tables: Report, loops: int) -> str:
    """More workers only make it worse where they are started again and again."""
    slices = {row["role"]: row for row in tables["annotations"]}
    starts, waits = slices.get("loader_start"), slices.get("loader_wait")
    if starts and waits and starts["calls"] > 2 * loops and starts["total_ns"] > waits["total_ns"]:
        return "Most of that is starting it for each pass: set persistent_workers=True."
    workers = {row["process"] for row in tables["processes"] if row["loader_worker"]}
    loading = [row for row in tables["culprits"] if row["kind"] == "loading"]
    in_workers = [row["whole_ns"] for row in loading if row["process"] in workers]
    is_whole = len(in_workers) == len(workers) and not any(
        has_loss(tables, kind) for kind in ("ring_overwritten", "processes_retired", "paused")
    )
    if waits and workers and is_whole and 2 * sum(in_workers) < waits["total_ns"]:
        return (
            f"Its workers need only {duration(sum(in_workers))} for all samples; the rest is "
            "handing batches over. Try num_workers=0."
        )
    return "Give it more workers, or make samples cheaper."


def _slow_steps(tables: Report) -> Iterator[FindingRow]:
    times = {
        rows[0]["process"]: sum(row["duration_ns"] for row in rows) for rows in of_loops(tables)
    }
    serious = [
        loop
        for loop in tables["loops"]
        if loop["slow_excess_ns"] >= max(LEAST_NS, SLOW_STEPS_SHARE * times[loop["process"]])
        and loop["slow_steps"] <= max(FEW_STEPS, RHYTHM_SHARE * loop["steady_steps"])
    ]
    if not serious:
        return
    loop = max(serious, key=lambda loop: loop["slow_excess_ns"])
    evidence = [
        f"step {loop['slowest_step']} took {duration(loop['slowest_ns'])} against a median of "
        f"{duration(loop['busy_median_ns'])}"
    ]
    if len(times) > 1:
        affected = f"{len(serious):,} of {counted(len(times), 'process')}"
        evidence[0] += f" on {owner_of(loop)} (seen on {affected})"
    if loop["slowest_ns"] != loop["slowest_duration_ns"]:
        evidence[0] += ", waiting for work aside"
    if excess := largest_excess(loop, tables):
        evidence.append(f"{duration(excess[0])} more than usual went on {excess[1]}")
    evidence += (
        f"it spent {duration(row['duration_ns'])} in "
        f"{located(row['name'], row['file'], row['line'])}"
        for row in tables["culprits"]
        if (row["process"], row["step"]) == (loop["process"], loop["slowest_step"])
    )
    count = loop["slow_steps"]
    yield finding(
        "slow_step",
        f"{counted(count, 'step')} of {loop['steady_steps']:,} {'is' if count == 1 else 'are'} "
        "much slower than usual.",
        "; ".join(evidence),
        loop["slow_excess_ns"],
        (loop, loop["slowest_start_ns"], loop["slowest_duration_ns"]),
    )


def find(tables: Report) -> Iterator[FindingRow]:
    splits = _splits(tables)
    if stake := worst(splits, lambda row: _cost_of(row, "data_ns"), LOADING_SHARE):
        yield finding_of(
            stake,
            "data_wait",
            f"The loop waits for its DataLoader. {_cure_for_waiting(tables, len(splits))}",
            call_in_loading(tables),
        )
    share = COLLECTING_SHARE if tables["loops"] else COLLECTING_SHARE_WITHOUT_STEPS
    if stake := worst(splits, lambda row: _cost_of(row, "gc_ns"), share):
        yield finding_of(
            stake,
            "garbage_collection",
            "Garbage collection stops the loop. Call gc.freeze() after set-up, or collect rarely.",
        )
    yield from _slow_steps(tables)
