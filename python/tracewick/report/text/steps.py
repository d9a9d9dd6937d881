"""The report's sections on steps and on how their time splits."""

from __future__ import annotations

from tracewick.report.findings.slow_steps import largest_excess
from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import by_process, first_windows, grouped, median, owner_of, pid_of
from tracewick.report.model.serving import is_server
from tracewick.report.model.steps import (
    busiest_process,
    changes_thread,
    idles,
    keep_pace,
    main_loops,
    main_rows,
    mean_idle_time,
    mean_parts,
    median_step,
)
from tracewick.report.text import loop as loop_text
from tracewick.report.text.alike import bands, owners_named
from tracewick.report.text.layout import TOP, bars, columns, section
from tracewick.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import LoopRow, Report

LEAST_SHARE_IN_BRIEF = 0.005
SAMPLED = ("calls_sampled", "operators_sampled")
SOURCES = {
    "optimizer": "found from the optimiser",
    "ProfilerStep": "from ProfilerStep",
    "tracewick.step": "marked by tracewick.step()",
    "engine": "from the engine's annotations",
    "NVTX range": "from the NVTX ranges named as steps",
}


def _step_sentence(tables: Report) -> str:
    loops = tables["loops"]
    slowest = max(loops, key=lambda loop: loop["slowest_ns"])
    firsts = first_windows(tables["processes"])
    processes = grouped(loops, lambda loop: firsts[loop["process"]])
    count = counted(max(sum(loop["steps"] for loop in own) for own in processes), "step")
    usual = duration(median_step(loops))
    where = f"step {slowest['slowest_step']}"
    if len(processes) > 1:
        count += f" in {len(processes):,} processes"
        where += f", {owner_of(slowest, tables)}"
    if not keep_pace(loops):
        medians = [loop["median_ns"] for loop in loops]
        usual = f"{duration(min(medians))} to {duration(max(medians))}"
    if idles(tables) and not changes_thread(tables):
        busy = duration(median(loop["busy_median_ns"] for loop in loops))
        usual += f"; waiting for work aside, median {busy}"
    return f"{count}: median {usual}, slowest {duration(slowest['slowest_ns'])} ({where})"


def _why_slowest(tables: Report) -> list[str]:
    loop = max(tables["loops"], key=lambda loop: loop["slowest_ns"])
    if loop["slow_steps"] and (excess := largest_excess(loop, tables)) and excess[0] > 0:
        return [f"The slowest step spent {duration(excess[0])} more than usual on {excess[1]}."]
    return []


def _process_name(loop: LoopRow, tables: Report) -> str:
    owner = owner_of(loop, tables)
    return owner if loop["rank"] is None else f"{owner} (pid {loop['pid']})"


def _process_rows(tables: Report) -> list[str]:
    loops = tables["loops"]
    ordered = sorted(loops, key=lambda loop: (loop["rank"] is not None, loop["rank"] or 0))
    alike, title = [[loop] for loop in ordered], "process"
    if len(loops) > TOP:
        alike, title = (
            bands(ordered, lambda loop: loop["median_ns"]),
            "similar processes, slowest first",
        )
    lines = columns(
        ("steps", "median", "slowest", title),
        (
            (
                f"{max(loop['steps'] for loop in band):,}",
                duration(median_step(band)),
                duration(max(loop["slowest_ns"] for loop in band)),
                owners_named(band, tables) if len(band) > 1 else _process_name(band[0], tables),
            )
            for band in alike[:TOP]
        ),
    )
    if rest := sum(map(len, alike[TOP:])):
        lines.append(f"... and {rest:,} faster; see --json")
    return lines


def _left_out(tables: Report) -> list[str]:
    loops = tables["loops"]
    if not any(loop["steady_steps"] for loop in loops):
        return (
            ["No step is steady: each is the first or compiled."] if tables["compilations"] else []
        )
    # A recording without a history may know how many first steps there were, but not their times.
    rows = [
        row for row in tables["history"] if row["steady_steps"] < row["steps"] and row["max_ns"]
    ]
    if not rows:
        return []
    longest = duration(max(row["max_ns"] or 0 for row in rows))
    numbers = sorted({row["max_step"] or 0 for row in rows})
    most = max(sum(row["steps"] - row["steady_steps"] for row in own) for own in by_process(rows))
    if most == 1 and numbers == [min(row["first_step"] or 0 for row in tables["history"])]:
        return [f"The first step took {longest}; as warm-up, it is left out."]
    count = max(most, len(numbers))
    listed = ", ".join(map(str, numbers[:TOP])) + (", ..." if count > len(numbers[:TOP]) else "")
    return [
        f"Left out as warm-up or for compiling: {counted(count, 'step')} ({listed}) "
        f"of up to {longest}."
    ]


def step_times(tables: Report, is_brief: bool = False) -> list[str]:
    if not tables["loops"]:
        return []
    lines = [_step_sentence(tables)]
    lines += (regular := loop_text.regular_work(tables))
    kinds = [row["kind"] for row in tables["findings"]]
    if not regular and "slow_step" not in kinds and not (is_brief and kinds):
        lines += _why_slowest(tables)
    lines += _left_out(tables)
    if len(tables["loops"]) > 1 and not is_brief:
        lines += _process_rows(tables)
    source = next(row["step_source"] for row in tables["processes"] if row["step_source"])
    return section(f"Steps ({SOURCES[source]})", lines)


def time_split(tables: Report, is_brief: bool = False) -> list[str]:
    # Without steps, a server's split would count its wait for work as Python.
    if changes_thread(tables) or (is_server(tables) and not tables["loops"]):
        return []
    rows = main_rows(tables)
    known, steps = (sum(row[key] for row in rows) for key in ("split_steps", "steps"))
    if known:
        loops = main_loops(tables)
        over = f" of {len(loops):,} processes" if len(loops) > 1 else ""
        title = f"Where a step's host time goes (mean{over})"
        if len(loops) < len(tables["loops"]):
            title += f", in {owners_named(loops, tables)}"
        parts = {PARTS[key]: time for key, time in mean_parts(rows).items()}
        if known < steps:
            title += f", in the {counted(known, 'step')} whose events are all held"
        # A budget puts all the cost of tracing on these steps, so it is not typical of the run.
        if known < steps and any(row["kind"] in SAMPLED for row in tables["losses"]):
            del parts[PARTS["tracing_ns"]]
        parts["waiting for work"] = mean_idle_time(rows)
    elif tables["time_split"]:
        busiest = busiest_process(tables)
        title = f"Where the time goes (main thread of {pid_of(busiest, tables)})"
        parts = {label: busiest[key] or 0 for key, label in PARTS.items()}
    else:
        return []
    least = LEAST_SHARE_IN_BRIEF * sum(parts.values()) if is_brief else 0
    lines = zip(parts.values(), bars(parts), strict=False)
    shown = [line for time, line in lines if time > least]
    return section(title, shown and shown + loop_text.states(tables))
