"""What the report's rows on steps say together."""

from __future__ import annotations

from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import median, steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.parts import Part
    from tracewick.report.model.tables import LoopRow, Report, StepRow, TimeSplitRow

# Loops whose median steps differ by more than this factor are not parts of one loop.
SAME_LOOP_FACTOR = 1.25


def held(steps: list[StepRow]) -> list[StepRow]:
    """Those whose split is known."""
    return [step for step in steps if step["events"] != "gone"]


def keep_pace(loops: list[LoopRow]) -> bool:
    medians = [loop["median_ns"] for loop in loops]
    return max(medians) <= SAME_LOOP_FACTOR * min(medians)


def main_loops(tables: Report) -> list[LoopRow]:
    """The loop that took longest, with the other ranks of its job or the loops that keep pace."""
    longest = max(tables["loops"], key=lambda loop: loop["steps"] * loop["median_ns"])
    if longest["rank"] is not None:
        return [loop for loop in tables["loops"] if loop["rank"] is not None]
    return [loop for loop in tables["loops"] if keep_pace([longest, loop])]


def main_steps(tables: Report) -> list[StepRow]:
    """The steady steps of the main loops."""
    processes = {loop["process"] for loop in main_loops(tables)} if tables["loops"] else set()
    return steady([step for step in tables["steps"] if step["process"] in processes])


def median_step(loops: list[LoopRow]) -> float:
    return median(loop["median_ns"] for loop in loops)


def idle_times(tables: Report) -> dict[tuple[int, int], int]:
    """By process and step."""
    return {(row["process"], row["step"]): row["idle_ns"] for row in tables["idle_steps"]}


def busy_parts(steps: list[StepRow], idle: dict[tuple[int, int], int]) -> dict[Part, list[int]]:
    """Each part's time in each of the steps, without that in which they waited for work."""
    parts = {key: [step[key] or 0 for step in steps] for key in PARTS}
    if idle:
        parts["python_ns"] = [
            max(0, time - idle.get((step["process"], step["step"]), 0))
            for step, time in zip(steps, parts["python_ns"], strict=True)
        ]
    return parts


def busiest_process(tables: Report) -> TimeSplitRow:
    """The one with most time in operators, or else in other work."""
    work = {
        row["process"]: row["whole_ns"] for row in tables["culprits"] if row["kind"] == "hot_spot"
    }
    return max(
        tables["time_split"],
        key=lambda row: (row["operator_ns"] or 0, work.get(row["process"], 0), row["duration_ns"]),
    )
