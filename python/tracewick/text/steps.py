"""The report's sections on steps and on how their time splits."""

from __future__ import annotations

from tracewick.text.alike import bands, owners_named
from tracewick.text.layout import TOP, bars, columns, counted, duration, median, owner_of, section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

PARTS = {
    "data_ns": "data loading",
    "python_ns": "Python, and waiting in it",
    "operator_ns": "operators",
    "sync_ns": "waiting for the GPU",
    "collective_ns": "waiting for collectives",
    "gc_ns": "garbage collection",
    "compile_ns": "compilation",
}
SLOW_FACTOR = 1.5
SOURCES = {
    "optimizer": "found from the optimiser",
    "ProfilerStep": "from ProfilerStep",
    "tracewick.step": "marked by tracewick.step()",
}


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
        count += f" in {len(groups):,} processes"
        where += f", {owner_of(slowest)}"
    return (
        f"{count}: median {duration(median(step['duration_ns'] for step in usual))}, "
        f"slowest {duration(slowest['duration_ns'])} ({where})"
    )


def largest_excess(slow: Row, steps: list[Row], parts: dict[str, str]) -> tuple[float, str]:
    """By how much a step exceeds the median in the part where that is most, and its label."""
    known = [step for step in steps if step["python_ns"] is not None]
    excess = {key: slow[key] - median(step[key] for step in known) for key in parts}
    key = max(excess, key=excess.__getitem__)
    return excess[key], parts[key]


def _why_slowest(usual: list[Row]) -> list[str]:
    slowest = max(usual, key=lambda step: step["duration_ns"])
    typical = median(step["duration_ns"] for step in usual)
    if slowest["python_ns"] is None or slowest["duration_ns"] < SLOW_FACTOR * typical:
        return []
    excess, part = largest_excess(slowest, usual, PARTS)
    return [f"The slowest step spent {duration(excess)} more than usual on {part}."]


def _process_rows(groups: dict[str, list[Row]]) -> list[str]:
    processes = []
    for name, rows in groups.items():
        times = [step["duration_ns"] for step in steady(rows)]
        figures = {"steps": len(rows), "median": median(times), "slowest": max(times)}
        processes.append({"name": name, "pid": rows[0]["pid"], "rank": rows[0]["rank"], **figures})
    alike, title = [[one] for one in processes], "process"
    if len(processes) > TOP:
        alike, title = bands(processes, lambda one: one["median"]), "like processes, slowest first"
    lines = columns(
        ("steps", "median", "slowest", title),
        (
            (
                f"{max(one['steps'] for one in band):,}",
                duration(median(one["median"] for one in band)),
                duration(max(one["slowest"] for one in band)),
                owners_named(band) if len(band) > 1 else band[0]["name"],
            )
            for band in alike[:TOP]
        ),
    )
    if rest := sum(map(len, alike[TOP:])):
        lines.append(f"... and {rest:,} faster; see --json")
    return lines


def _left_out(steps: list[Row], compiled: bool) -> list[str]:
    warm_up = [step for step in steps if step["warm_up"]]
    if len(warm_up) == len(steps):
        return ["No step is steady: each is the first or compiled."] if compiled else []
    if not warm_up:
        return []
    longest = duration(max(step["duration_ns"] for step in warm_up))
    numbers = sorted({step["step"] for step in warm_up})
    if numbers == [min(step["step"] for step in steps)]:
        return [f"The first step took {longest}; as warm-up, it is left out."]
    listed = ", ".join(map(str, numbers[:TOP])) + (", ..." if len(numbers) > TOP else "")
    count = counted(len(numbers), "step")
    return [f"Left out as warm-up or for compiling: {count} ({listed}) of up to {longest}."]


def step_times(tables: Tables) -> list[str]:
    steps = tables["steps"]
    if not steps:
        return []
    usual = steady(steps)
    lines = [step_sentence(steps)]
    if all(row["kind"] != "slow_step" for row in tables["findings"]):
        lines += _why_slowest(usual)
    lines += _left_out(steps, compiled=bool(tables["compilations"]))
    if len(groups := by_process(steps)) > 1:
        lines += _process_rows(groups)
    source = next(row["step_source"] for row in tables["processes"] if row["step_source"])
    return section(f"Steps ({SOURCES[source]})", lines)


def busiest_process(tables: Tables) -> Row:
    """Its row of `time_split`."""
    return max(tables["time_split"], key=lambda row: (row["operator_ns"], row["duration_ns"]))


def time_split(tables: Tables) -> list[str]:
    usual = steady(tables["steps"])
    rows = [step for step in usual if step["python_ns"] is not None]
    title = "Where a step's host time goes (mean)"
    if len(rows) < len(usual):
        title += f", in the {counted(len(rows), 'step')} whose events are all held"
    if not rows and tables["time_split"]:
        busiest = busiest_process(tables)
        rows, title = [busiest], f"Where the time goes (main thread of pid {busiest['pid']})"
    if not rows:
        return []
    means = {key: sum(row[key] for row in rows) / len(rows) for key in PARTS}
    shown = {PARTS[key]: mean for key, mean in means.items() if mean}
    return section(title, bars(shown))
