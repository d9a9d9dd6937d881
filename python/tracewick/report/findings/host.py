"""Findings that need no GPU: data loading, garbage collection and slow steps."""

from __future__ import annotations

from tracewick.report.findings.stakes import finding, finding_of, place_of, worst
from tracewick.report.model.parts import PARTS, PATH_PARTS
from tracewick.report.model.rows import by_process, grouped, median, steady
from tracewick.report.model.steps import busy_parts, held, idle_times
from tracewick.wording import counted, duration, located, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tracewick.report.model.tables import (
        CriticalPathRow,
        FindingRow,
        Report,
        StepRow,
        TimeSplitRow,
    )

    SplitRow = StepRow | TimeSplitRow | CriticalPathRow

LOADING_SHARE = 0.10
COLLECTING_SHARE = 0.05
# Without steps the share includes start-up, and importing torch alone collects for 5 to 10%.
COLLECTING_SHARE_WITHOUT_STEPS = 0.20
SLOW_STEPS_SHARE = 0.05


def _splits(tables: Report) -> list[Sequence[SplitRow]]:
    """Each process's steps. With a GPU, only what lies on the critical path costs time."""
    paths = tables["critical_path"]
    on_gpu = {row["process"] for row in paths}
    on_host = [row for row in tables["steps"] if row["process"] not in on_gpu]
    splits: list[Sequence[SplitRow]] = [steady(rows) for rows in by_process(paths)]
    splits += (held(steady(rows)) for rows in by_process(on_host))
    return splits or [[row] for row in tables["time_split"]]


def largest_excess(slow: StepRow, tables: Report) -> tuple[float, str] | None:
    """By how much a step exceeds the median in the part where that is most, and its label."""
    paths = steady([row for row in tables["critical_path"] if row["process"] == slow["process"]])
    for path in paths:
        if path["step"] == slow["step"]:
            return max(
                (path[key] - median(row[key] for row in paths), label)
                for key, label in PATH_PARTS.items()
            )
    if slow["events"] == "gone":
        return None
    idle = idle_times(tables)
    own = held(steady([row for row in tables["steps"] if row["process"] == slow["process"]]))
    usual = busy_parts(own, idle)
    parts = busy_parts([slow], idle)
    return max((parts[key][0] - median(usual[key]), label) for key, label in PARTS.items())


def _call_in_loading(tables: Report) -> str:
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
    return "Give it more workers, or make samples cheaper."


def _slow_steps(tables: Report) -> Iterator[FindingRow]:
    idle = idle_times(tables)

    def busy(step: StepRow) -> int:
        return step["duration_ns"] - idle.get((step["process"], step["step"]), 0)

    loops = {rows[0]["process"]: steady(rows) for rows in by_process(tables["steps"])}
    medians = {process: median(map(busy, rows)) for process, rows in loops.items()}
    stake = worst(
        list(loops.values()),
        lambda step: busy(step) - medians[step["process"]] if step["slow"] else 0,
        SLOW_STEPS_SHARE,
    )
    if stake is None:
        return
    process = stake.worst["process"]
    slow = [step for step in loops[process] if step["slow"]]
    slowest = max(slow, key=busy)
    evidence = [
        f"step {slowest['step']} took {duration(busy(slowest))} against a median of "
        f"{duration(medians[process])}{stake.where}"
    ]
    if busy(slowest) != slowest["duration_ns"]:
        evidence[0] += ", waiting for work aside"
    if excess := largest_excess(slowest, tables):
        evidence.append(f"{duration(excess[0])} more than usual went on {excess[1]}")
    evidence += (
        f"it spent {duration(row['duration_ns'])} in "
        f"{located(row['name'], row['file'], row['line'])}"
        for row in tables["culprits"]
        if (row["process"], row["step"]) == (process, slowest["step"])
    )
    verb = "is" if len(slow) == 1 else "are"
    yield finding(
        "slow_step",
        f"{counted(len(slow), 'step')} of {len(stake.rows):,} {verb} much slower than usual.",
        "; ".join(evidence),
        stake.lost,
        place_of(slowest),
    )


def find(tables: Report) -> Iterator[FindingRow]:
    splits = _splits(tables)
    if stake := worst(splits, lambda row: row["data_ns"] or 0, LOADING_SHARE):
        yield finding_of(
            stake,
            "data_wait",
            f"The loop waits for its DataLoader. {_cure_for_waiting(tables, len(splits))}",
            _call_in_loading(tables),
        )
    share = COLLECTING_SHARE if tables["steps"] else COLLECTING_SHARE_WITHOUT_STEPS
    if stake := worst(splits, lambda row: row["gc_ns"] or 0, share):
        yield finding_of(
            stake,
            "garbage_collection",
            "Garbage collection stops the loop. Call gc.freeze() after set-up, or collect rarely.",
        )
    yield from _slow_steps(tables)
