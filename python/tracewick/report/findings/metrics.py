"""A job's progress as Prometheus metrics: their names, meanings, labels and values."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.findings.progress import JobProgress, LoopProgress

PREFIX = "tracewick_"
# node_exporter wants the same help in every file of its folder, so a change here breaks a folder
# that two releases write to.
HELP = {
    "updated_timestamp_seconds": "When the trace was read.",
    "trace_readable": "1 if the trace could be read. If not, there are no other figures.",
    "job_running": "1 until the job has ended, well or not.",
    "job_failed": "1 if the job raised, exited with a status or was killed.",
    "missing_ranks": "Ranks that have not entered a collective in which others wait.",
    "unseen_ranks": "Ranks of an open collective whose files do not say if they entered it.",
    "process_info": "The process that runs this loop now, or ran it last.",
    "process_running": "1 until the process has ended.",
    "process_failed": "1 if the process raised, exited with a status or was killed.",
    "process_start_time_seconds": "When the process began recording.",
    "restarts_total": "Times that another process took over this rank.",
    "steps_total": "Steps that have ended.",
    "step_seconds_total": "Time in the steps that have ended.",
    "recent_step_seconds": "Median time of the last 32 steps.",
    "median_step_seconds": "Median time of all steady steps of the process.",
    "stalled_seconds": "Time since the last step ended or, without steps, since the last activity.",
    "split_seconds_total": "Time of the loop's thread, by what it went to.",
    "idle_seconds_total": "The part of Python in which a process that does not train had no work.",
    "gpu_busy_seconds_total": "Time in which a GPU of the process had work.",
    "collectives_total": "Collectives and messages issued, by group.",
    "collective_wait_seconds_total": "Time in which the loop stood still for them, by group.",
    "waiting_seconds": "How long the rank has been in the collective that it is in now.",
    "missing_seconds": "How long others have waited in a collective that this rank is not in.",
    "resident_memory_bytes": "The latest sample of the process's resident memory.",
    "allocated_memory_bytes": "The latest sample of the memory that torch has allocated.",
}
OTHER_GROUPS = "other"
SECOND_NS = 1_000_000_000

Labels = tuple[tuple[str, str], ...]
Reading = tuple[str, Labels, float | None]


class Sample(NamedTuple):
    name: str  # Without the prefix.
    labels: Labels
    value: float


def is_counter(name: str) -> bool:
    return name.endswith("_total")


def _seconds(nanoseconds: int | None) -> float | None:
    return None if nanoseconds is None else nanoseconds / SECOND_NS


def _count(ranks: list[int] | None) -> int | None:
    return None if ranks is None else len(ranks)


def _of_loop(loop: LoopProgress) -> Iterator[Reading]:
    who: Labels = ()
    if loop["rank"] is not None:
        who += (("rank", str(loop["rank"])),)
    if loop["label"] is not None:
        who += (("process", loop["label"]),)
    facts = ("host", loop["host"]), ("pid", str(loop["pid"])), ("program", loop["name"])
    yield "process_info", (*who, *facts), 1
    yield "process_running", who, loop["running"]
    yield "process_failed", who, loop["failed"]
    yield "process_start_time_seconds", who, _seconds(loop["start_ns"])
    yield "restarts_total", who, loop["restarts"]
    yield "steps_total", who, loop["steps"]
    yield "step_seconds_total", who, _seconds(loop["steps_ns"])
    yield "recent_step_seconds", who, _seconds(loop["recent_step_ns"])
    yield "median_step_seconds", who, _seconds(loop["median_step_ns"])
    yield "stalled_seconds", who, _seconds(loop["stalled_ns"])
    for part, time in (loop["split"] or {}).items():
        labels = (*who, ("part", part.removesuffix("_ns")))
        yield "split_seconds_total", labels, _seconds(time)
    yield "idle_seconds_total", who, _seconds(loop["idle_ns"])
    yield "gpu_busy_seconds_total", who, _seconds(loop["gpu_busy_ns"])
    for wait in loop["groups"]:
        labels = (*who, ("group", OTHER_GROUPS if wait["group"] is None else wait["group"]))
        yield "collectives_total", labels, wait["calls"]
        yield "collective_wait_seconds_total", labels, _seconds(wait["blocked_ns"])
    yield "waiting_seconds", who, _seconds(loop["waiting_ns"])
    yield "missing_seconds", who, _seconds(loop["missing_ns"])
    yield "resident_memory_bytes", who, loop["resident_bytes"]
    yield "allocated_memory_bytes", who, loop["allocated_bytes"]


def _readings(job: JobProgress | None, now_ns: int) -> Iterator[Reading]:
    yield "updated_timestamp_seconds", (), _seconds(now_ns)
    yield "trace_readable", (), job is not None
    if job is None:
        return
    yield "job_running", (), job["running"]
    yield "job_failed", (), job["failed"]
    yield "missing_ranks", (), _count(job["missing_ranks"])
    yield "unseen_ranks", (), _count(job["unseen_ranks"])
    for loop in job["loops"]:
        yield from _of_loop(loop)


def samples_of(job: JobProgress | None, trace: str, now_ns: int) -> list[Sample]:
    """`job` is None if the trace could not be read. An unknown figure has no sample."""
    return [
        Sample(name, (("trace", trace), *labels), value)
        for name, labels, value in _readings(job, now_ns)
        if value is not None
    ]
