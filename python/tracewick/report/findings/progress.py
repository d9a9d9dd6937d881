"""The progress of a job and of its loops: the figures of `metrics` and of `status --watch`.

A loop is a rank, over all its restarts, or another process that stands for the job's work.
`None` is a figure that the files do not give.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from tracewick.report.model.parts import PARTS
from tracewick.report.model.ranks import ranks_in
from tracewick.report.model.rows import by_process, grouped

if TYPE_CHECKING:
    from collections.abc import Iterable

    from tracewick.report.model.parts import Part
    from tracewick.report.model.tables import (
        GroupProgressRow,
        OpenCollectiveRow,
        PaceRow,
        ProgressRow,
        Status,
        StatusRow,
    )

# A sweep or a shell script may start any number of processes. All ranks and all processes that are
# making steps are listed, but only this many of the others.
MOST_OTHER_LOOPS = 32
# A time split that grew by less than this has not really grown: its ticks were only converted to
# nanoseconds at a slightly different rate.
LEAST_SPLIT_NS = 10_000_000


class GroupWait(TypedDict):
    group: str | None
    calls: int
    blocked_ns: int


class LoopProgress(TypedDict):
    process: int
    pid: int
    rank: int | None
    host: str
    name: str
    label: str | None  # A unique, stable name. None if the rank identifies the loop.
    running: bool | None
    failed: bool | None
    restarts: int | None
    start_ns: int | None
    steps: int | None
    steps_ns: int | None
    recent_step_ns: int | None
    median_step_ns: int | None
    stalled_ns: int | None
    split: dict[Part, int] | None
    idle_ns: int | None
    gpu_busy_ns: int | None
    groups: list[GroupWait]
    waiting_ns: int | None
    missing_ns: int | None
    resident_bytes: int | None
    allocated_bytes: int | None


class JobProgress(TypedDict):
    running: bool | None
    failed: bool | None
    start_ns: int | None
    missing_ranks: list[int] | None
    unseen_ranks: list[int] | None
    loops: list[LoopProgress]


class _Process(NamedTuple):
    """One process's rows of each table."""

    status: StatusRow
    pace: PaceRow
    progress: ProgressRow | None
    groups: list[GroupProgressRow]
    calls: list[OpenCollectiveRow]
    label: str

    @property
    def is_recorded(self) -> bool:
        return self.status["silent_ns"] is not None

    @property
    def is_running(self) -> bool:
        """A process on another host counts as running until its file says otherwise."""
        return self.is_recorded and self.status["state"] in ("running", "unknown")

    @property
    def has_failed(self) -> bool:
        row = self.status
        return row["state"] == "died" or bool(row["exit_status"] or row["exception"])


def _processes(tables: Status) -> list[_Process]:
    paces = {row["process"]: row for row in tables["pace"]}
    progress = {row["process"]: row for row in tables["progress"]}
    groups = {rows[0]["process"]: rows for rows in by_process(tables["group_progress"])}
    calls = {rows[0]["process"]: rows for rows in by_process(tables["open_collectives"])}
    uses: Counter[str] = Counter()
    processes = []
    for row in tables["processes"]:
        # The id `process` would not do: it changes when the pruner removes an earlier file.
        label = f"{row['host']}:{row['pid']}"
        uses[label] += 1
        if uses[label] > 1:
            label += f"#{uses[label]}"
        own = row["process"]
        processes.append(
            _Process(
                row, paces[own], progress.get(own), groups.get(own, []), calls.get(own, []), label
            )
        )
    return processes


def _attempts_of_loops(processes: list[_Process]) -> list[list[_Process]]:
    """Returns the processes that have run each loop, the current one last."""
    attempts = [one for one in processes if one.status["restarted"]]
    attempts += (one for one in processes if one.status["leads_rank"])
    ranks = grouped(attempts, lambda one: one.status["rank"])
    ranks.sort(key=lambda own: own[-1].status["rank"] or 0)

    rest = [one for one in processes if not (one.status["leads_rank"] or one.status["restarted"])]
    stepping = [one for one in rest if one.pace["steps"]]
    running = [one for one in stepping if one.is_running]
    others = [one for one in reversed(stepping) if not one.is_running]
    # The top-level processes are listed before any loop starts, and after all loops have ended.
    if not running and not any(own[-1].is_running for own in ranks):
        tops = [one for one in rest if one.pace["is_top"] and not one.pace["steps"]]
        others[:0] = (one for one in tops if one.is_running)
        if not ranks and not stepping:
            others += (one for one in reversed(tops) if not one.is_running)
    chosen = sorted(running + others[:MOST_OTHER_LOOPS], key=lambda one: one.status["process"])
    return ranks + [[one] for one in chosen]


def _total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _split(rows: list[ProgressRow]) -> dict[Part, int] | None:
    if not any(row["split_ns"] for row in rows):
        return None
    return {part: sum(row[part] or 0 for row in rows) for part in PARTS}


def _group_waits(attempts: list[_Process]) -> list[GroupWait]:
    """Sums the waits by group name, since a job that recreates its groups reuses their names."""
    rows = (row for one in attempts for row in one.groups)
    return [
        {
            "group": same[0]["group"],
            "calls": sum(row["calls"] for row in same),
            "blocked_ns": sum(row["blocked_ns"] for row in same),
        }
        for same in grouped(rows, lambda row: row["group"])
    ]


class _Waits:
    """The longest open wait of each process, and the longest wait for each missing rank."""

    def __init__(self, processes: list[_Process]) -> None:
        silences = (one.status["silent_ns"] for one in processes)
        since_last_event = min((time for time in silences if time is not None), default=0)
        self.of_process: dict[int, int] = {}
        by_list: dict[str, int] = {}
        for one in processes:
            for call in one.calls:
                time = call["duration_ns"] or 0
                if one.is_running and not call["failed"]:
                    # The tables time a call on another host only up to the job's last event.
                    time += since_last_event if one.status["state"] == "unknown" else 0
                    own = call["process"]
                    self.of_process[own] = max(time, self.of_process.get(own, 0))
                missing = call["missing_ranks"]
                by_list[missing] = max(time, by_list.get(missing, 0))
        self.for_rank: dict[int, int] = {}
        for listed, time in by_list.items():
            for rank in ranks_in(listed):
                self.for_rank[rank] = max(time, self.for_rank.get(rank, 0))


def _stalled(one: _Process, waiting_ns: int | None) -> int | None:
    if not one.is_running:
        return 0 if one.is_recorded and not one.has_failed else None
    if one.pace["steps"] or not waiting_ns:
        return one.pace["stalled_ns"]
    return max(one.pace["stalled_ns"] or 0, waiting_ns)


def _loop(attempts: list[_Process], waits: _Waits) -> LoopProgress:
    one = attempts[-1]
    row, latest = one.status, one.progress
    rank = row["rank"] if row["leads_rank"] else None
    progress = [each.progress for each in attempts if each.progress]
    waiting_ns = missing_ns = None
    if rank is not None and one.pace["sees_collectives"]:
        waiting_ns = waits.of_process.get(row["process"], 0) if one.is_recorded else None
        missing_ns = waits.for_rank.get(rank, 0)
    return {
        "process": row["process"],
        "pid": row["pid"],
        "rank": row["rank"],
        "host": row["host"],
        "name": row["name"],
        "label": one.label if rank is None else None,
        "running": one.is_running if one.is_recorded else None,
        "failed": one.has_failed if one.is_recorded or one.has_failed else None,
        "restarts": len(attempts) - 1 if rank is not None and one.is_recorded else None,
        "start_ns": one.pace["start_ns"],
        "steps": _total(each.pace["steps"] for each in attempts),
        "steps_ns": _total(each["steps_ns"] for each in progress),
        "recent_step_ns": one.pace["recent_step_ns"],
        "median_step_ns": latest["median_step_ns"] if latest else None,
        "stalled_ns": _stalled(one, waiting_ns),
        "split": _split(progress),
        # The recorder gives 0 for a process that trains, however long it had idled before.
        "idle_ns": _total(each["idle_ns"] or None for each in progress),
        "gpu_busy_ns": _total(each["gpu_busy_ns"] for each in progress),
        "groups": _group_waits(attempts),
        "waiting_ns": waiting_ns,
        "missing_ns": missing_ns,
        "resident_bytes": latest["resident_bytes"] if latest else None,
        "allocated_bytes": latest["allocated_bytes"] if latest else None,
    }


def _keeps_job_running(one: _Process, job_failed: bool) -> bool:
    if one.status["leads_rank"] or one.pace["steps"] or one.pace["is_top"]:
        return one.is_running
    # Workers may outlive a killed job, and on another host nobody may have noted their end.
    return one.status["state"] == "running" and one.is_recorded and not job_failed


def job_progress(tables: Status) -> JobProgress:
    processes = _processes(tables)
    waits = _Waits(processes)
    loops = [_loop(attempts, waits) for attempts in _attempts_of_loops(processes)]
    is_recorded = any(one.is_recorded for one in processes)
    failed = any(row["ends_job"] for row in tables["first_failure"])
    running = any(_keeps_job_running(one, failed) for one in processes)
    knows_ranks = any(loop["missing_ns"] is not None for loop in loops)
    unseen_lists = {call["unseen_ranks"] for call in tables["open_collectives"]}
    unseen = {rank for listed in unseen_lists for rank in ranks_in(listed)}
    starts = (row["start_ns"] for row in tables["pace"])
    return {
        "running": running if is_recorded else None,
        "failed": failed if is_recorded or failed else None,
        "start_ns": min((start for start in starts if start is not None), default=None),
        "missing_ranks": sorted(waits.for_rank) if knows_ranks else None,
        "unseen_ranks": sorted(unseen) if knows_ranks else None,
        "loops": loops,
    }


def recent_shares(now: JobProgress, before: JobProgress | None) -> list[dict[Part, float]]:
    """Returns each loop's time split since `before` as shares, or none if it has not grown."""
    earlier = {(loop["rank"], loop["label"]): loop for loop in before["loops"]} if before else {}
    shares = []
    for loop in now["loops"]:
        same = earlier.get((loop["rank"], loop["label"]))
        start = (same and same["split"]) or {}
        grown = {part: time - start.get(part, 0) for part, time in (loop["split"] or {}).items()}
        parts = {part: max(0, time) for part, time in grown.items()}
        has_moved = sum(grown.values()) > LEAST_SPLIT_NS
        whole = sum(parts.values())
        shares.append({part: time / whole for part, time in parts.items()} if has_moved else {})
    return shares
