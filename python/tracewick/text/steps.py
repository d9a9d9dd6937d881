"""The report's sections on steps and on how their time splits."""

from __future__ import annotations

from tracewick.text.layout import TOP, columns, counted, duration, median, percent, section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

PARTS = {
    "data_ns": "data loading",
    "python_ns": "Python, and waiting in it",
    "operator_ns": "operators",
    "gc_ns": "garbage collection",
}
SOURCES = {
    "optimizer": "found from the optimiser",
    "ProfilerStep": "from ProfilerStep",
    "tracewick.step": "marked by tracewick.step()",
}
BAR_WIDTH = 30


def steady(steps: list[Row]) -> list[Row]:
    """Without the warm-up, unless there is nothing else."""
    return [step for step in steps if not step["warm_up"]] or steps


def by_process(steps: list[Row]) -> dict[str, list[Row]]:
    groups: dict[tuple[int, int], list[Row]] = {}
    for step in steps:
        groups.setdefault((-1 if step["rank"] is None else step["rank"], step["pid"]), []).append(
            step
        )
    return {
        f"pid {pid}" if rank < 0 else f"rank {rank} (pid {pid})": groups[rank, pid]
        for rank, pid in sorted(groups)
    }


def step_sentence(steps: list[Row]) -> str:
    groups = by_process(steps)
    usual = steady(steps)
    slowest = max(usual, key=lambda step: step["duration_ns"])
    count = counted(max(map(len, groups.values())), "step")
    where = f"step {slowest['step']}"
    if len(groups) > 1:
        count += f" in {len(groups)} processes"
        where += (
            f", pid {slowest['pid']}" if slowest["rank"] is None else f", rank {slowest['rank']}"
        )
    return (
        f"{count}: median {duration(median(step['duration_ns'] for step in usual))}, "
        f"slowest {duration(slowest['duration_ns'])} ({where})"
    )


def _why_slowest(usual: list[Row]) -> list[str]:
    slowest = max(usual, key=lambda step: step["duration_ns"])
    known = [step for step in usual if step["python_ns"] is not None]
    typical = median(step["duration_ns"] for step in usual)
    if slowest["python_ns"] is None or slowest["duration_ns"] < 1.5 * typical:
        return []
    extra = {key: slowest[key] - median(step[key] for step in known) for key in PARTS}
    key = max(extra, key=extra.__getitem__)
    return [f"The slowest step spent {duration(extra[key])} more than usual on {PARTS[key]}."]


def _process_rows(groups: dict[str, list[Row]]) -> list[str]:
    times = {name: [step["duration_ns"] for step in steady(rows)] for name, rows in groups.items()}
    names = list(groups)
    if len(names) > TOP:
        names = sorted(names, key=lambda name: -median(times[name]))[:TOP]
    rows = (
        (f"{len(groups[name]):,}", duration(median(times[name])), duration(max(times[name])), name)
        for name in names
    )
    title = "process" if len(names) == len(groups) else f"the slowest {TOP} processes"
    return columns(("steps", "median", "slowest", title), rows)


def step_times(tables: Tables) -> list[str]:
    steps = tables["steps"]
    if not steps:
        return []
    usual = steady(steps)
    lines = [step_sentence(steps), *_why_slowest(usual)]
    if len(usual) < len(steps):
        first = max(step["duration_ns"] for step in steps if step["warm_up"])
        lines.append(f"The first step took {duration(first)}; as warm-up, it is left out.")
    if len(groups := by_process(steps)) > 1:
        lines += _process_rows(groups)
    source = next(row["step_source"] for row in tables["processes"] if row["step_source"])
    return section(f"Steps ({SOURCES[source]})", lines)


def time_split(tables: Tables) -> list[str]:
    usual = steady(tables["steps"])
    rows = [step for step in usual if step["python_ns"] is not None]
    title = "Where a step's host time goes (mean)"
    if len(rows) < len(usual):
        title += f", in the {counted(len(rows), 'step')} whose events are still held"
    if not rows and tables["time_split"]:
        busiest = max(
            tables["time_split"], key=lambda row: (row["operator_ns"], row["duration_ns"])
        )
        rows, title = [busiest], f"Where the time goes (main thread of pid {busiest['pid']})"
    whole = sum(row["duration_ns"] for row in rows)
    if not whole:
        return []
    lines = []
    for key, label in PARTS.items():
        part = sum(row[key] for row in rows)
        bar = "#" * round(BAR_WIDTH * part / whole)
        lines.append(f"{label:26}{duration(part / len(rows)):>9}{percent(part, whole):>8}  {bar}")
    return section(title, lines)
