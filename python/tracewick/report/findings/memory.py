"""The finding on memory that grows with every step."""

from __future__ import annotations

from itertools import pairwise

from tracewick.report.findings.holders import leak_sentence, survivors_of
from tracewick.report.findings.stakes import finding, place_of
from tracewick.report.model.loops import loops_beside, workers_of
from tracewick.report.model.rows import grouped
from tracewick.wording import byte_size, counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Literal

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, GpuMemoryRow, HistoryRow, Report

    Gauge = Literal["resident_bytes", "allocated_bytes", "with_workers_bytes"]

FEWEST_STEPS = 20
LEAST_BYTES = 48 * 2**20
LEAST_GROWTH = 0.08
# A cache levels off, so each fifth of the run but the first must add this much of an even share.
PARTS = 5
LEAST_PACE = 0.4
# The line that is named must account for this much of the growth.
EXPLAINED = 0.25
LOOK_FOR_IT = (
    "Look for a leak: a tensor that is kept or summed without .detach() or .item(), or a list or "
    "cache that only grows."
)
NOT_TENSORS = (
    "The leak is not in tensors from the loop, so look for a list, dictionary or cache of Python "
    "objects or arrays that only grows."
)
IN_WORKERS = (
    "Look for a cache or leak in the dataset. A worker also copies each page of Python objects "
    "that it reads, so keep large lists in arrays or tensors."
)


class Growth:
    """How one figure rose, by the highest size until the end of each part of the run."""

    def __init__(
        self, loop: Loop, sizes: Iterable[tuple[HistoryRow | GpuMemoryRow, int | None]]
    ) -> None:
        self.loop, self.first, self.last, self.steps = loop, 0, 0, 0
        self.is_steady = False
        known = [((row["first_step"] or 0) + row["steps"], size) for row, size in sizes if size]
        if loop.steps < FEWEST_STEPS or len(known) < 2 * PARTS:
            return
        ends = [len(known) * part // PARTS for part in range(1, PARTS + 1)]
        levels = [max(size for _, size in known[:end]) for end in ends]
        self.first, self.last = levels[0], levels[-1]
        self.last_step = known[-1][0]
        self.steps = self.last_step - known[ends[0] - 1][0]
        rises = [later - earlier for earlier, later in pairwise(levels)]
        self.is_steady = min(rises) >= LEAST_PACE * sum(rises) / len(rises) and sum(rises) >= max(
            LEAST_BYTES, LEAST_GROWTH * self.first
        )

    @classmethod
    def of(cls, loop: Loop, gauge: Gauge) -> Growth:
        return cls(loop, ((row, row[gauge]) for row in loop.history))

    def rate(self) -> float:
        return (self.last - self.first) / max(1, self.steps)

    def outlook(self, limit: str, room: float | None) -> str:
        if room is None:
            return "does not level off"
        step = self.last_step + int(max(0, room) / self.rate())
        return f"at this pace reaches {limit} at step {step:,}"


def grows(loop: Loop) -> bool:
    return Growth.of(loop, "resident_bytes").is_steady


def _cause(growth: Growth, on_gpu: bool, tables: Report) -> str:
    process = growth.loop.process["process"]
    survivors = survivors_of(process, on_gpu, tables)
    if sum(row["bytes_per_step"] for row in survivors) >= EXPLAINED * growth.rate():
        return leak_sentence(survivors)
    was_watched = any(row["process"] == process for row in tables["memory_watches"])
    return NOT_TENSORS if was_watched and not on_gpu else LOOK_FOR_IT


def _on_gpu(loop: Loop, tables: Report) -> tuple[Growth, str, str, str] | None:
    """The growth, its subject, its outlook and its cause."""
    own = (row for row in tables["gpu_memory"] if row["process"] == loop.process["process"])
    for rows in grouped(own, lambda row: row["device"]):
        growth = Growth(loop, ((row, row["allocated_bytes"]) for row in rows))
        if growth.is_steady:
            capacity = rows[-1]["capacity_bytes"]
            room = capacity and capacity - rows[-1]["peak_bytes"]
            outlook = growth.outlook(f"the GPU's {byte_size(capacity or 0)}", room)
            return (
                growth,
                f"Tensors' memory on {rows[0]['device']}",
                outlook,
                _cause(growth, True, tables),
            )
    return None


def _on_host(loop: Loop, loops: list[Loop], tables: Report) -> tuple[Growth, str, str, str] | None:
    subjects: dict[Gauge, str] = {
        "allocated_bytes": "Tensors' memory",
        "resident_bytes": "Resident memory",
    }
    if workers_of(loop, tables):
        subjects["with_workers_bytes"] = "The memory of the DataLoader's workers"
    for gauge, subject in subjects.items():
        if not (growth := Growth.of(loop, gauge)).is_steady:
            continue
        free, limit = loop.history[-1]["free_bytes"], loop.history[-1]["limit_bytes"]
        # The host's other ranks run the same code.
        room = free and free / loops_beside(loop, loops)
        end = f"the limit of {byte_size(limit)}" if limit else "the machine's memory"
        cause = IN_WORKERS if gauge == "with_workers_bytes" else _cause(growth, False, tables)
        return growth, subject, growth.outlook(end, room), cause
    return None


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    growing = [
        one for loop in loops if (one := _on_gpu(loop, tables) or _on_host(loop, loops, tables))
    ]
    if not growing:
        return
    growth, subject, outlook, cause = max(growing, key=lambda one: one[0].rate())
    where = f" on {growth.loop.owner}" if len(loops) > 1 else ""
    yield finding(
        "memory_growth",
        f"{subject} grows by {byte_size(growth.rate())} a step{where}, and {outlook}. {cause}",
        f"from {byte_size(growth.first)} to {byte_size(growth.last)} "
        f"in {counted(growth.steps, 'step')}",
        0,
        place_of(growth.loop.history[-1]),
    )
