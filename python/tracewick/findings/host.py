"""Findings that need no GPU: data loading, garbage collection and slow steps."""

from __future__ import annotations

from tracewick.findings.stakes import column, finding, finding_of, owners, worst
from tracewick.text.gpu import PATH_PARTS
from tracewick.text.layout import counted, duration, grouped, located, median, percent
from tracewick.text.steps import PARTS, SLOW_FACTOR, largest_excess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables

LEAST_STEPS = 4


def _loops(tables: Tables) -> list[list[Row]]:
    """Each process's steps. With a GPU, only what lies on the critical path costs time."""
    paths = tables["critical_path"]
    on_gpu = {(row["pid"], row["rank"]) for row in paths}
    steps = [row for row in tables["steps"] if (row["pid"], row["rank"]) not in on_gpu]
    return owners(paths + steps or tables["time_split"])


def _slow_steps(steps: list[Row]) -> tuple[list[Row], float]:
    usual = median(step["duration_ns"] for step in steps)
    if len(steps) < LEAST_STEPS:
        return [], usual
    return [step for step in steps if step["duration_ns"] >= SLOW_FACTOR * usual], usual


def _excess(steps: list[Row]) -> float:
    slow, usual = _slow_steps(steps)
    return sum(step["duration_ns"] - usual for step in slow)


def _where_it_went(slowest: Row, steps: list[Row]) -> str:
    if slowest["python_ns"] is None:
        return ""
    excess, part = largest_excess(slowest, steps, PATH_PARTS if "compute_ns" in slowest else PARTS)
    return f"; {duration(excess)} more than usual went on {part}"


def _call_in(slowest: Row, tables: Tables) -> str:
    for row in tables["culprits"]:
        if all(row[key] == slowest[key] for key in ("pid", "rank", "step")):
            place = located(row["name"], row["file"], row["line"])
            return f"; it spent {duration(row['duration_ns'])} in {place}"
    return ""


def _call_in_loading(tables: Tables) -> str:
    rows = [row for row in tables["culprits"] if row["kind"] == "loading"]
    if not rows:
        return ""
    time_of = column("duration_ns")
    most = max(grouped(rows, "name", "file", "line"), key=time_of)
    place = located(most[0]["name"], most[0]["file"], most[0]["line"])
    return f"{percent(time_of(most), column('whole_ns')(rows))} of loading samples is in {place}"


def _cure_for_waiting(tables: Tables, loops: int) -> str:
    """More workers only make it worse where they are started again and again."""
    slices = {row["name"]: row for row in tables["annotations"]}
    starts, waits = slices.get("DataLoader start"), slices.get("DataLoader wait")
    if starts and waits and starts["calls"] > 2 * loops and starts["total_ns"] > waits["total_ns"]:
        return "Most of that is starting it for each pass: set persistent_workers=True."
    return "Give it more workers, or make samples cheaper."


def find(tables: Tables) -> Iterator[Row]:
    loops = _loops(tables)
    split = [known for rows in loops if (known := [r for r in rows if r["data_ns"] is not None])]
    if stake := worst(split, column("data_ns"), 0.10):
        yield finding_of(
            stake,
            "data_wait",
            f"The loop waits for its DataLoader. {_cure_for_waiting(tables, len(loops))}",
            _call_in_loading(tables),
        )
    # Without steps the share includes start-up, and importing torch alone collects for 5 to 10%.
    if stake := worst(split, column("gc_ns"), 0.05 if tables["steps"] else 0.20):
        yield finding_of(
            stake,
            "garbage_collection",
            "Garbage collection stops the loop. Call gc.freeze() after set-up, or collect rarely.",
        )
    if stake := worst(loops, _excess, 0.05):
        slow, usual = _slow_steps(stake.rows)
        slowest = max(slow, key=lambda step: step["duration_ns"])
        verb = "is" if len(slow) == 1 else "are"
        yield finding(
            "slow_step",
            f"{counted(len(slow), 'step')} of {len(stake.rows):,} {verb} much slower than usual.",
            f"step {slowest['step']} took {duration(slowest['duration_ns'])} against a median of "
            f"{duration(usual)}{stake.where}{_where_it_went(slowest, stake.rows)}"
            + _call_in(slowest, tables),
            stake.lost,
            slowest["rank"],
        )
